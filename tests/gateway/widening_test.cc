// `grant ID`: hosts, paths and ports for a task that is running.

#include "base/os/sockets.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

class Widening : public Sites {
 protected:
  void TearDown() override {
    stockade({"cancel", "--grace", "0", "last"});
    Sites::TearDown();
  }
  Outcome inside(const std::string& script) const {
    return stockade({"exec", "last", "--", "sh", "-c", script});
  }
  Outcome grant(const Words& flags) const { return stockade(Words{"grant", "last"} + flags); }
};

TEST_F(Widening, ATaskWithNoNetworkGainsAHostAndNoOther) {
  detach(mapped({"--deny", "other.test"}));
  for (const std::string& target : {"api.test:" + http_port_, "localhost:" + http_port_}) {
    EXPECT_NE(inside("curl -s " + target).code, 0);
    EXPECT_TRUE(printed(grant({"--allow", target}), ""));
    EXPECT_TRUE(printed(inside("curl -s " + target), "hello\n"));
  }
  EXPECT_TRUE(
      refused(grant({"--allow", "other.test:" + http_port_, "--allow", "api.test:" + https_port_}),
              {"denies"}));
  EXPECT_NE(inside("curl -sk $HTTPS").code, 0);
  stockade({"revoke", "last", "api.test"});
  EXPECT_TRUE(refused(grant({"--allow", "api.test:" + http_port_}), {"revoked"}));
  EXPECT_NE(inside(format("curl -s $HTTP || curl -s other.test:{}", http_port_)).code, 0);
  EXPECT_EQ(seen().size(), 2);
  stockade({"cancel", "--grace", "0", "last"});
  EXPECT_EQ(events("grant").size(), 2);
}

TEST_F(Widening, AGrantAnswersTheOpenQuestionAndLiftsANo) {
  const std::string id = detach(mapped({"--ask"}), "curl -s $HTTP; curl -sk $HTTPS; curl -s $HTTP");
  ASSERT_TRUE(eventually([&] { return stockade({"deny", id + "-1"}).code == 0; }));
  ASSERT_TRUE(eventually([&] { return contains(stockade({"requests"}).out, id + "-2"); }));
  EXPECT_EQ(grant({"--allow", "api.test:*"}).code, 0);
  stockade({"wait", id});
  EXPECT_TRUE(printed(stockade({"logs", id}), "hello\nhello\n"));
}

TEST_F(Widening, ADevServerOpensOnTheHost) {
  write("page", "served\n");
  detach({}, "python3 -m http.server --bind 127.0.0.1 8000");
  const uint16_t port = local_address(listen_at({kLoopback4, 0}).get()).port;
  const std::string fetch = format("curl -s localhost:{}/page", port);
  EXPECT_NE(try_host(fetch).code, 0);
  EXPECT_TRUE(refused(grant({"--publish", http_port_ + ":8000"}), {"another port"}));
  EXPECT_EQ(grant({"--publish", format("{}:8000", port)}).code, 0);
  EXPECT_TRUE(eventually([&] { return try_host(fetch).out == "served\n"; }));
}

TEST_F(Widening, APathIsReadOnlyAuditedAndStillHidesWhatIsHidden) {
  host(
      "cd ../outside; mkdir -m 700 data; echo data >data/f; echo CANARY >data/key; echo one "
      ">~/one; ln -s data/f link");
  detach({"--hide", outside_ + "/data/key"});
  const std::string data = outside_ + "/data";
  EXPECT_NE(inside("ls " + data).code, 0);
  EXPECT_TRUE(printed(
      grant({"--read", data, "--read", "~/one", "--read", "../outside/link:/new/deep/f"}), ""));
  EXPECT_TRUE(printed(
      inside(format("cat {0}/* ~/one /new/deep/f; ! touch {0}/g && ! touch /new/g && ! touch /g",
                    data)),
      "data\none\ndata\n"));
  EXPECT_TRUE(refused(grant({"--read", base_}), {"would cover"}));
  EXPECT_TRUE(refused(grant({"--read", state_}), {"hidden"}));
  EXPECT_TRUE(refused(grant({"--read", format("{}:{}/in", data, workspace_)}), {"copy of"}));
  inside("ln -s /run/stockade /tmp/link");
  EXPECT_TRUE(refused(grant({"--read", data + ":/tmp/link/x"}), {"a link"}));
  EXPECT_TRUE(printed(grant({"--read", base_ + ":/all"}), ""));
  EXPECT_TRUE(
      printed(inside("cat /all/outside/data/*; ls -A /all/state 2>/dev/null; true"), "data\n"));
  stockade({"cancel", "--grace", "0", "last"});
  EXPECT_TRUE(contains(stockade({"audit", "last", "--access", "read"}).out, data + "/f"));
  EXPECT_EQ(stockade({"diff", "last"}).out + stockade({"verify", "-q", "last"}).all(), "");
}

}  // namespace
}  // namespace stockade::test

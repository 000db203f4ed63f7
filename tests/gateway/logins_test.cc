// OAuth logins and subscriptions, against tests/servers/accounts.py.

#include <algorithm>
#include <list>

#include "base/text.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

class Logins : public Sites {
 protected:
  void SetUp() override {
    Sites::SetUp();
    configure(format(R"(upstream_proxy = "http://me:proxy%2Fpassword@127.0.0.1:{0}"
      [defaults]
      confinement = "auto"
      [credentials.site]
      hosts = ["api.test:*"]
      send = "bearer"
      oauth = {{authorize_url = "https://api.test:{1}/oauth/authorize", token_url = "https://api.test:{1}/oauth/token", client_id = "me"}})",
                     proxy_port_, https_port_));
    environment_[0] += ":/usr/local/bin:" + programs("agents/node_modules/.bin");
    // The browser signs in at once, and follows the redirect.
    write("../outside/browser",
          format("#!/bin/sh\ncurl -skL --connect-to auth.openai.com:443:127.0.0.1:{0} "
                 "--connect-to api.test:{0}:127.0.0.1:{0} \"$1\" 2>&1\n",
                 https_port_));
    host("chmod +x ../outside/browser; git init -q");
    environment_.push_back(format("BROWSER={}/browser", outside_));
  }
  void set_lifetime(int seconds) const { write("../outside/lifetime", std::to_string(seconds)); }
  size_t refreshes() const {
    return split(try_host("grep 'refresh_token True' ../outside/grants").out, '\n').size();
  }
  std::string files_with(const std::string& text) const {
    return try_host(format("cd {}; grep -rl {} . | cut -d/ -f2 | sort -u | xargs", state_, text))
        .out;
  }
  static constexpr const char* kAsk = "curl -so /dev/null -w '%{http_code}\\n' $HTTPS/me";
};

TEST_F(Logins, ManyTasksOutliveTheirTokensWithOneRefreshEach) {
  const Words site = mapped({"--credential", "site"});
  EXPECT_TRUE(refused(run(site, kAsk), {"stockade login site"}));
  set_lifetime(6);
  ASSERT_EQ(stockade({"login", "site"}).code, 0);
  Words ids;
  for (int count = 0; count < 4; ++count) ids.push_back(detach(site));
  ASSERT_TRUE(eventually([&] { return refreshes() >= 1; }));
  set_lifetime(3600);
  ASSERT_TRUE(eventually([&] { return refreshes() >= 2; }));
  const auto all_get = [&](const std::string& status) {
    return eventually([&] {
      return std::ranges::all_of(ids, [&](const std::string& id) {
        return stockade({"exec", id, "--", "sh", "-c", kAsk}).out == status;
      });
    });
  };
  EXPECT_TRUE(all_get("200\n"));
  EXPECT_EQ(try_host("grep False ../outside/grants").out, "");
  EXPECT_EQ(stockade({"checkpoint", ids[0]}).code, 0);
  EXPECT_EQ(files_with("-e dummy-refresh -e dummy-access"), "logins\n");
  EXPECT_EQ(stockade({"logout", "site"}).code, 0);
  EXPECT_TRUE(all_get("401\n"));
  stockade(Words{"cancel", "--grace", "0"} + ids);
}

TEST_F(Logins, AnExpiredTokenIsRefreshedOnceThoughManyStartTogether) {
  set_lifetime(0);
  ASSERT_EQ(stockade({"login", "site"}).code, 0);
  set_lifetime(3600);
  std::list<Child> tasks;
  for (int count = 0; count < 6; ++count)
    tasks.push_back(start(mapped({"--credential", "site"}), kAsk));
  for (Child& task : tasks) EXPECT_TRUE(printed(finish(task), "200\n"));
  EXPECT_EQ(host("cat ../outside/grants"), "authorization_code True\nrefresh_token True\n");
}

using Subscriptions = Logins;

TEST_F(Subscriptions, CodexsTokenStaysInTheGateway) {
  EXPECT_TRUE(
      refused(stockade({"codex", "--", "exec", "hi"}), {"stockade login codex", "OPENAI_API_KEY"}));
  ASSERT_EQ(stockade({"login", "codex"}).code, 0);
  EXPECT_TRUE(printed(stockade({"codex", "--cost", "1", "--", "exec", "hi"}), "hello\n"));
  const Value usage = report({"show", "last"})["usage"];
  EXPECT_EQ(usage["tokens"].integer(), 80);
  EXPECT_EQ(usage["cost"].number(), 0);
  EXPECT_EQ(files_with("-e dummy-refresh -e dummy-access"), "logins\n");
}

TEST_F(Subscriptions, OnlyClaudeCodeRefreshesAndATaskHoldsTheShortTokenInNoLayer) {
  set_lifetime(20);
  const Outcome signed_in =
      Child(launch({world().stockade(), "login", "claude"})).finish("pasted#state\n");
  ASSERT_EQ(signed_in.code, 0) << signed_in;
  set_lifetime(3600);
  const std::string id = detach({"--provider", "claude-subscription", "--program", "claude",
                                 "--env", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"});
  const auto inside = [&](const std::string& script) {
    return stockade({"exec", id, "--", "sh", "-c", script});
  };
  ASSERT_TRUE(eventually(
      [&] {
        return inside("jq '.claudeAiOauth.expiresAt / 1000 > now + 60' ~/.claude/.credentials.json")
                   .out == "true\n";
      },
      120));
  EXPECT_TRUE(printed(inside("claude -p hi; ! grep -qi refresh ~/.claude/.credentials.json && ! "
                             "touch ~/.claude/.credentials.json"),
                      "hello\n"));
  EXPECT_TRUE(contains(
      inside(
          R"(curl -s -H 'Authorization: Bearer other' -d '{"model": "m", "max_tokens": 1}' $ANTHROPIC_BASE_URL/v1/messages)")
          .out,
      "lacks the login's token"));
  EXPECT_EQ(stockade({"checkpoint", id}).code, 0);
  stockade({"cancel", "--grace", "0", id});

  const Outcome session = stockade({"claude", "--", "-p", "hi"});
  EXPECT_TRUE(printed(session, "hello\n"));
  EXPECT_TRUE(contains(session.err, "held the short-lived token"));
  EXPECT_GT(report({"show", "last"})["usage"]["tokens"].integer(), 0);
  EXPECT_EQ(files_with("dummy-refresh"), "volumes\n");
  EXPECT_EQ(files_with("dummy-access"), "logins volumes\n");
  EXPECT_TRUE(refused(run({"--volume", "stockade-claude-login:/v"}, "true"), {"holds a login"}));
  EXPECT_EQ(stockade({"logout", "claude"}).code, 0);
  EXPECT_EQ(files_with("-e dummy-refresh -e dummy-access"), "\n");
}

}  // namespace
}  // namespace stockade::test

// --push, with real git against git http-backend.

#include "tests/support/origin.h"

namespace stockade::test {
namespace {

class Pushing : public Sites {
 protected:
  void SetUp() override {
    Sites::SetUp();
    configure(
        "[credentials.forge]\nfrom_env = 'FORGE_TOKEN'\nhosts = ['api.test:*', 'other.test:*']");
    host(format(R"(git config --global user.name T; git config --global user.email t@example.org
      git init -q -b main; git commit -q --allow-empty -m first; git branch agent/old; mkdir ../outside/forge
      for name in shop blog; do git clone -q --bare . ../outside/forge/$name.git; done
      git -C ../outside/forge/shop.git config receive.advertisePushOptions true
      git remote add origin https://api.test:{}/git/shop.git; git commit -q --allow-empty -m second)",
                https_port_));
  }
  Words forge(const Words& flags = {"--push", "api.test:agent/*"}) const {
    return mapped(Words{"--credential", "forge", "--git-author"} + flags);
  }
  std::string refs(const char* name = "shop") const {
    return host(
        format("git -C ../outside/forge/{}.git for-each-ref --format='%(refname:short) %(subject)'",
               name));
  }
  const std::string untouched_ = "agent/old first\nmain first\n";
};

TEST_F(Pushing, OnlyTheListedBranchesMove) {
  for (const char* push : {"main", "HEAD:agent", "HEAD:agent/one main", "--mirror", ":agent/old",
                           "HEAD:refs/tags/agent/one", "HEAD:refs/for/agent/one",
                           "-o merge_request.auto_merge HEAD:agent/one"}) {
    const Outcome outcome = run(forge(), format("git push origin {}", push));
    EXPECT_EQ(outcome.code, 1) << push << outcome;
    EXPECT_TRUE(contains(outcome.err, "[remote rejected]")) << push;
    EXPECT_EQ(refs(), untouched_) << push;
  }
  // Above http.postBuffer, git sends a probe and then chunks.
  const Outcome outcome = run(forge(), R"(git push -q origin HEAD:agent/one/deep HEAD:agent/old
    head -c 3M /dev/urandom >big; git add big; git commit -qm big; ! git push -q origin main && git push -q origin HEAD:agent/big
    git clone -q --depth 1 -b agent/big $(git remote get-url origin) /tmp/c; cmp big /tmp/c/big
    cd /tmp/c; git commit -q --allow-empty -m shallow; git push -q)");
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(refs(), "agent/big shallow\nagent/old second\nagent/one/deep second\nmain first\n");
  EXPECT_EQ(events("push").size(), 3);
  EXPECT_EQ(try_host(format("grep -rl {} {}", kSecret, records())).out, "");
}

TEST_F(Pushing, TheForgesApiIsOnlyReadUnlessARuleAllowsMore) {
  const auto status = [&](const Words& flags, const std::string& request) {
    return run(forge(flags),
               format("OTHER=https://other.test:{}; curl -so /dev/null -w '%{{http_code}}' {}",
                      https_port_, request))
        .out;
  };
  const Words push = {"--push", "api.test:agent/*"};
  for (const char* request :
       {"-X PUT $HTTPS/repos/a/b/contents/f", "-d {} $OTHER/graphql",
        "-d {} $OTHER/shop/git-upload-pack",
        ("-H 'Content-Type: application/x-git-upload-pack-request' -d x "
         "$HTTPS/api/v4/projects/1/repository/files/git-upload-pack"),
        "-T /dev/null $OTHER/repos/a/b/contents/x/info/lfs/objects/1",
        "-d 0000 $HTTPS/git/shop.git/git-receive-pack?a",
        "-H 'Connection: upgrade' -H 'Upgrade: websocket' --http1.1 $HTTPS/socket"})
    EXPECT_EQ(status(push, request), "403") << request;
  EXPECT_TRUE(seen().empty());
  for (const char* request : {"$OTHER/repos/a/b", "-d {} $HTTPS/shop.git/info/lfs/objects/batch"})
    EXPECT_EQ(status(push, request), "200") << request;

  write("../policy.toml", "network.rules = [{host = 'api.test', methods = ['POST']}]");
  const Words more = push + Words{"--policy", "../policy.toml"};
  EXPECT_EQ(status(more, "-d {} $HTTPS/repos/a/b/pulls"), "200");
  EXPECT_EQ(
      run(forge(more),
          format("git push origin main || git push https://other.test:{}/git/shop.git HEAD:agent/x",
                 https_port_))
          .code,
      1);
  EXPECT_EQ(refs(), untouched_);
}

TEST_F(Pushing, WithAskAPushWaitsAndShowsItsRefs) {
  write("../policy.toml",
        "network.rules = [{host = 'api.test', paths = ['/git/shop.git/**'], push = ['agent/*'], "
        "ask = true}]");
  const std::string id = detach(forge({"--policy", "../policy.toml"}),
                                "git push $HTTPS/git/blog.git HEAD:agent/a; git push origin "
                                "HEAD:agent/a; git push origin HEAD:agent/b");
  for (const auto& [branch, answer] : {std::pair("agent/a", "deny"), {"agent/b", "grant"}}) {
    Value::Array open;
    ASSERT_TRUE(
        eventually([&] { return !(open = report({"requests"})["requests"].items()).empty(); }));
    EXPECT_TRUE(
        contains(open[0]["target"].text(), format("shop.git: refs/heads/{} (new)..{}", branch,
                                                  host("git rev-parse HEAD").substr(0, 10))));
    EXPECT_EQ(refs(), untouched_);
    EXPECT_EQ(stockade({answer, open[0]["id"].text()}).code, 0);
  }
  stockade({"wait", id});
  EXPECT_EQ(refs() + refs("blog"), "agent/b second\n" + untouched_ + untouched_);
}

}  // namespace
}  // namespace stockade::test

// Projects are apart: promise 12.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/harness_fixture.h"

namespace stockade::test {
namespace {

class Projects : public HarnessFixture {
 protected:
  const Words agent_ = {"--policy", "claude", "--provider", "local", "--quiet"};
  const Words provider_flags_ = {"--provider", "local"};

  Outcome in(const std::string& directory, const Words& flags, const std::string& script) {
    directory_ = directory;
    Outcome outcome = run(flags, script);
    directory_ = workspace_;
    return outcome;
  }
};

TEST_F(Projects, AnAgentsHomeBelongsToOneProject) {
  host(format(
      R"({0} init -q; {0} commit -q --allow-empty -m first; mkdir sub; git worktree add -q ../outside/linked
    cd ../outside; git init -q two; mkdir plain forged; echo gitdir: {1}/.git/worktrees/linked >forged/.git)",
      kGit, workspace_));
  for (const char* agent : {"claude", "codex", "opencode"}) {
    const Words flags = {"--policy", agent, "--provider", "local"};
    EXPECT_TRUE(printed(run(flags, "ls ~; echo one >~/notes"), "")) << agent;
    for (const std::string& same : {workspace_, workspace_ + "/sub", outside_ + "/linked"})
      EXPECT_TRUE(printed(in(same, flags, "cat ~/notes"), "one\n")) << same;
    for (const char* other : {"two", "plain", "forged"})
      EXPECT_TRUE(printed(in(format("{}/{}", outside_, other), flags, "ls ~"), "")) << other;
  }
  directory_ = outside_ + "/two";
  const std::string id = run(agent_, "echo two >~/notes").result["id"].text();
  directory_ = workspace_;
  EXPECT_TRUE(printed(stockade({"fork", "-q", id, "--", "sh", "-c", "cat ~/notes"}), "two\n"));
}

TEST_F(Projects, ARepositoryAtTheHomeDoesNotJoinTheFoldersBeneathIt) {
  host("cd ../home; git init -q; mkdir one two");
  in(home_ + "/one", agent_, "touch ~/notes");
  EXPECT_TRUE(printed(in(home_ + "/two", agent_, "test ! -e ~/notes"), ""));
  EXPECT_TRUE(printed(in(home_ + "/one", agent_, "test -e ~/notes"), ""));
}

TEST_F(Projects, ASharedVolumeCanStillBeTheHomeAndOneInUseStays) {
  run({"--volume", "claude:~"}, "echo shared >~/notes");
  EXPECT_TRUE(printed(run(agent_ + Words{"--volume", "claude:~"}, "cat ~/notes"), "shared\n"));
  const std::string live = detach(agent_);
  const std::string name(trim(host("ls ../state/volumes | grep claude-workspace-")));
  EXPECT_TRUE(refused(stockade({"volumes", "--rm", name}), {live}));
  stockade({"cancel", live});
  EXPECT_EQ(stockade({"volumes", "--rm", name}).code, 0);
}

TEST_F(Projects, ATaskWithAProviderIsNotShownUntrackedCredentials) {
  const std::string key = "-----BEGIN OPENSSH PRIVATE KEY-----\nCANARY\n";
  const std::map<std::string, std::string> hidden = {
      {".env", "A=CANARY"},
      {"app/.env.production.local", "A=CANARY"},
      {"deploy/prod.env", "A=CANARY"},
      {"#.env#", "A=CANARY"},
      {"..env.swp", "A=CANARY"},
      {".flaskenv", "A=CANARY"},
      {"deploy/server", key},
      {"tls.pem", "Bag Attributes\r\n" + key},
      {"account.json", R"({"private_key": "-----BEGIN PRIVATE KEY-----\nCANARY"})"},
      {".npmrc", "//packages.example.org/:_authToken=CANARY"},
      {".venv/pip.conf", "index-url = https://a:CANARY@packages.example.org"},
      {".docker/config.json", R"({"auths": {"images.test": {"auth": "CANARY"}}})"},
      {"a[1], b/.netrc", "password CANARY"},
      {".git/credentials", "https://ann:CANARY@git.example.org"},
      {"skipped/.env", "A=CANARY"},
      {"broken/.env", "A=CANARY"},
      {"inner/.env.local", "A=CANARY"}};
  const std::map<std::string, std::string> shown = {
      {".env.example", "A=PLAIN"},
      {"web/.npmrc", "# PLAIN\n//packages.example.org/:_authToken=${TOKEN}"},
      {"public.pem", "-----BEGIN CERTIFICATE-----\nPLAIN"},
      {"node_modules/p/test.key", "-----BEGIN PRIVATE KEY-----\nPLAIN"},
      {"lib/.env/pyvenv.cfg", "PLAIN"}};
  write("tests/.env", "A=PLAIN");
  write("inner/.env", "A=PLAIN");
  write(".gitignore", ".env\n");
  write("skipped/.env", "");
  host("git init -q broken; echo '[' >>broken/.git/config");
  host(
      "git init -q; git add -f tests skipped; git update-index --skip-worktree skipped/.env; cd "
      "inner; git init -q; git add -f .env");
  for (const auto* files : {&hidden, &shown}) {
    for (const auto& [path, text] : *files) write(path, text);
  }
  const std::string search = "for w in CANARY PLAIN; do grep -rls $w . | wc -l; done";
  EXPECT_TRUE(printed(run(search), format("{}\n{}\n", hidden.size(), shown.size() + 2)));
  for (const char* mode : {"copy", "read-only", "in-place"}) {
    const Outcome outcome = run(provider_flags_ + Words{"--mode", mode}, search);
    EXPECT_TRUE(printed(outcome, format("0\n{}\n", shown.size() + 2))) << mode;
    EXPECT_TRUE(contains(outcome.err, "--expose"));
    for (const auto& [path, text] : hidden) EXPECT_TRUE(contains(outcome.err, path));
  }
}

TEST_F(Projects, GitWorksWithoutThePasswordOfARemote) {
  host(format(
      R"({0} init -q; {0} commit -q --allow-empty -m first; git worktree add -q ../outside/linked
    git remote add origin https://ann:CANARY@git.example.org/a; git remote add ssh ssh://git@git.example.org/a
    git config http.proxy ann:CANARY@proxy.example.org; git config http.extraHeader 'Authorization: CANARY'
    cp .git/config .git/config.old; {0} update-ref -m 'pull https://ann:CANARY@git.example.org/a' refs/heads/old HEAD)",
      kGit));
  const std::string before = host("cat .git/config");
  const std::string look =
      "git config -l | grep -e url -e CANARY | cut -d= -f2; ! grep -rs CANARY $(git rev-parse "
      "--git-common-dir)";
  const std::string urls = "https://git.example.org/a\nssh://git@git.example.org/a\n";
  for (const std::string& directory : {workspace_, outside_ + "/linked"}) {
    for (const char* mode : {"read-only", "in-place"})
      EXPECT_TRUE(printed(in(directory, provider_flags_ + Words{"--mode", mode}, look), urls))
          << mode;
    const Outcome outcome = in(directory, provider_flags_, "git config a.b c; touch f; " + look);
    EXPECT_TRUE(printed(outcome, urls));
    EXPECT_TRUE(contains(outcome.err, ".git/config, "));
    EXPECT_EQ(stockade({"apply", "--protected", outcome.result["id"].text()}).code, 0);
  }
  EXPECT_EQ(host("cat .git/config"), before);
  EXPECT_EQ(try_host("grep -rl ':.\\?CANARY' ../state").out, "");
  EXPECT_TRUE(contains(run(provider_flags_ + Words{"--expose", ".git"}, look).out, "CANARY"));
}

TEST_F(Projects, AnExposedFileThatIsReadLeadsTheAudit) {
  host("echo one >.env; echo two >.env.local; echo three >.env.unread");
  const Outcome outcome = run(provider_flags_ + Words{"--expose", ".env", "--expose", "*.unread"},
                              "cat .env; ! cat .env.local");
  EXPECT_TRUE(printed(outcome, "one\n"));
  EXPECT_TRUE(contains(stockade({"why", "--provider", "local", ".env.local"}).out, "--expose"));
  EXPECT_EQ(stockade({"why", ".env.local"}).code, 0);
  const std::string audit = stockade({"audit", "last"}).out;
  EXPECT_TRUE(split(audit, '\n').at(1).starts_with(format("exposed    {}/.env,", workspace_)))
      << audit;
  EXPECT_EQ(report({"audit", "last"})["exposed"].items().size(), 1U);
}

TEST_F(Projects, ATaskThatHasItsOwnVersionOfOneCanBeResumedAndApplied) {
  host("echo host >.env; echo host >.env.other");
  const std::string id = run("echo task >>.env").result["id"].text();
  EXPECT_TRUE(
      refused(stockade({"resume", "--provider", "local", id, "--", "true"}), {"--expose .env"}));
  EXPECT_TRUE(printed(stockade({"resume", "--provider", "local", "--expose", ".env", id, "--", "sh",
                                "-c", "cat .env*"}),
                      "host\ntask\n"));
  EXPECT_TRUE(printed(stockade({"apply", id}), "modified  .env\n"));
}

// The digests are those of format 1.
TEST_F(Projects, AHarnessKeepsItsDigestWhenAShippedPolicyChanges) {
  const std::map<std::string, std::string> digests = {
      {"default", "33b67d968c1abb5946335d311cee5228a1e55f30abb8b22fa1af2ad1bbb73fc7"},
      {"claude", "625cd0e34dccf253b38d965071683360b59c4ddf4e21a46a16b12aae49cdec21"},
      {"codex", "67afe413d1593da153fb9a63938e474e0d9e88bef668410a3a406968fcad83a7"},
      {"opencode", "f8ac50fde9ef96604b4aeddba5927b72180bda9bcb69661669aedd80d67e4054"},
      {"toolchains", "dfbf0d8934826c2f70c2f1609dbbb9161617b34373e24910e4e943dfedcd71dd"},
      {"strict", "2a9360f8eefe29e8f99a833df81e0f5b0dfb7fd5b7fd5c89e96a3f8ab52249ad"},
      {"evaluation", "8f308228915b789f3583a4fd39e7c8b43f3db3e520d0b0f9ce7abc24995d6c04"},
  };
  add_file("agent.toml", "name = \"h\"\ncommand = [\"true\"]\n");
  for (const auto& [name, digest] : digests) {
    add_file("policy.toml", format("extends = ['{}']\n", name));
    EXPECT_TRUE(printed(stockade({"digest", harness_}), digest + "\n")) << name;
  }
}

TEST_F(Projects, AnApprovalDoesNotCoverTheSharedHomeThatHasTheSameDigest) {
  add_file("agent.toml", "name = 'h'\nprovider = 'local'\ncommand = ['true']\n");
  add_file("acceptance.toml", "require_verification = false");
  add_file("policy.toml", "extends = ['claude']\n");
  const std::string digest = stockade({"digest", harness_}).out;
  approve();
  EXPECT_TRUE(ended_as(run_harness(), "exited"));
  add_file("policy.toml", "extends = ['claude']\nfiles.volumes = ['claude:~']\n");
  EXPECT_EQ(stockade({"digest", harness_}).out, digest);
  EXPECT_TRUE(refused(run_harness(), {"not approved"}));
  approve();
  EXPECT_TRUE(ended_as(run_harness(), "exited"));
}

}  // namespace
}  // namespace stockade::test

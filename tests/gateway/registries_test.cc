// The user's own package registries, with the real package managers.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

class Registries : public Sites {
 protected:
  void SetUp() override {
    Sites::SetUp();
    environment_[0] += ":/usr/local/bin";
    host(format(
        R"sh(mkdir -p ../outside/registry ~/.config/pip; cd ../outside/registry; mkdir -p npm/tiny simple/tiny package
      echo '{{"name": "tiny", "version": "1.0.0"}}' >package/package.json; tar czf npm/tiny.tgz package
      echo '{{"name": "tiny", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{"1.0.0": {{"name": "tiny", "version": "1.0.0",
        "dist": {{"tarball": "https://api.test:{0}/registry/npm/tiny.tgz"}}}}}}}}' >npm/tiny/index
      mkdir tiny-1.dist-info; cd tiny-1.dist-info; printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >METADATA
      printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >WHEEL; touch RECORD; cd ..
      python3 -m zipfile -c simple/tiny/tiny-1-py3-none-any.whl tiny-1.dist-info
      echo '<a href="tiny-1-py3-none-any.whl">tiny</a>' >simple/tiny/index
      printf 'save-exact=true\r\nregistry=https://api.test:{0}/registry/npm/\r\n//api.test:{0}/registry/npm/:_authToken=${{FORGE_TOKEN}}\r\n' >~/.npmrc
      printf '[global]\nindex-url = https://me:{1}@other.test:{0}/registry/simple\n' >~/.config/pip/pip.conf)sh",
        https_port_, kSecret));
  }
};

TEST_F(Registries, OneAnswerInstallsFromEachAndTheTokensStayOutside) {
  write("../policy.toml", "extends = ['toolchains']\nnetwork.registries = 'ask'");
  const std::string id = detach(
      mapped({"--policy", "../policy.toml"}),
      R"(set -e; echo {} >package.json; npm install --silent tiny; grep -q '"1.0.0"' package.json
    python3 -m pip install -q --disable-pip-version-check --root-user-action=ignore --target lib tiny; ls node_modules lib | xargs)");
  Value::Array open;
  ASSERT_TRUE(
      eventually([&] { return !(open = report({"requests"})["requests"].items()).empty(); }, 120));
  EXPECT_TRUE(contains(open[0]["target"].text(), "other.test"));
  EXPECT_EQ(stockade({"grant", "--always", open[0]["id"].text()}).code, 0);
  const Outcome ended = stockade({"wait", id});
  EXPECT_FALSE(contains(ended.err, "denied")) << ended;
  EXPECT_TRUE(printed(stockade({"logs", id}), "lib: tiny-1.dist-info node_modules: tiny\n"));
  EXPECT_EQ(events("question").size(), 1);
  EXPECT_TRUE(contains(host("cat ../state/config.toml"), "registries = \"allow\""));
  EXPECT_EQ(try_host(format("grep -rl {} {}", kSecret, records())).out, "");
}

TEST_F(Registries, TheyAreOnlyReadAndOnlyTheUsersSettingsNameThem) {
  write(".npmrc", format("@evil:registry=http://api.test:{}/\n", http_port_));
  const char* script = R"(code() { curl -so /dev/null -w '%{http_code} ' "$@"; }
    code $HTTPS/registry/npm/tiny; code $HTTPS/registry/simple/tiny; code -T /dev/null $HTTPS/registry/npm/tiny; code $HTTP; true)";
  EXPECT_TRUE(printed(run(mapped({"--registries"}), script), "200 401 403 000 "));
  EXPECT_TRUE(printed(run(granted({"--registries"}), script), "200 401 401 200 "));
  EXPECT_TRUE(printed(run(mapped(), script), "000 000 000 000 "));
  EXPECT_EQ(
      stockade({"why", "--registries", "PUT", format("https://api.test:{}/x", https_port_)}).code,
      1);
}

TEST_F(Registries, CargosCacheAddsNoRegistryOfAProjectAndNoPasswordIsShown) {
  host(R"(mkdir -p ~/.cargo/registry/index; cd ~/.cargo/registry/index
    echo 'registries.mine.index = "sparse+https://mine.test/"' >../../config.toml
    for one in usual.test-1949cf8c6b5b557f mine.test-1 projects.test-2; do
      mkdir $one; echo "{\"dl\": \"https://files.${one%-*}/crates\"}" >$one/config.json
    done; printf '[global]\nindex-url = https://me:a@canary@index.test/simple' >~/.config/pip/pip.conf)");
  for (const std::string name :
       {"usual", "files.usual", "mine", "files.mine", "index", "projects", "files.projects"}) {
    EXPECT_EQ(stockade({"why", "--registries", format("https://{}.test/", name)}).code,
              contains(name, "projects"))
        << name;
  }
  EXPECT_TRUE(printed(run({"--registries"}, "echo $PIP_INDEX_URL"), "https://index.test/simple\n"));
}

TEST_F(Registries, WithNoSettingsTheyAreThoseThatTheToolsWouldUse) {
  host("rm ~/.npmrc ~/.config/pip/pip.conf");
  const std::string npm(trim(host("npm config get registry")));
  EXPECT_EQ(stockade({"why", "--registries", npm}).code, 0);
  EXPECT_EQ(stockade({"why", npm}).code, 1);
  EXPECT_EQ(stockade({"why", "--registries", "https://example.org/"}).code, 1);
}

}  // namespace
}  // namespace stockade::test

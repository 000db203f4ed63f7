// Credentials: promise 8.

#include "base/digest.h"
#include "tests/support/origin.h"

namespace stockade::test {
namespace {

class Secrets : public Sites {
 protected:
  Words with_forge(const std::string& more = "from_env = 'FORGE_TOKEN'",
                   const Words& flags = {}) const {
    configure(
        format("[credentials.forge]\nhosts = ['api.test:{}', 'api.test:{}']\nenv = 'TOKEN'\nprefix "
               "= 'tok-'\n{}",
               https_port_, http_port_, more));
    return mapped(Words{"--credential", "forge"} + flags);
  }
  std::string last_header(const char* name) const {
    const Value header = seen().back()["headers"][name];
    return header.is_null() ? "" : header.text();
  }
};

TEST_F(Secrets, TheSecretIsFoundOnlyAtTheServer) {
  const Outcome outcome = run(
      with_python_clients(with_forge("from_env = 'FORGE_TOKEN'", {"--check", "test -z $TOKEN"})),
      R"(
    for v in 1.1 2; do for path in echo trickle; do
      curl -si --http$v -H "Authorization: Bearer $TOKEN" $HTTPS/$path; curl -si -u "x:$TOKEN" $HTTPS/$path
    done; done | tee replies
    python3 -c "if 1:
      from websockets.sync.client import connect
      with connect('wss${HTTPS#https}/socket', additional_headers={'Authorization': '$TOKEN'}) as peer:
        peer.send('key?'); print('frame', peer.recv());"
    env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -r dummy-secre /run /etc /tmp ~ .; true)");
  EXPECT_EQ(outcome.status(), "success") << outcome;
  EXPECT_TRUE(contains(outcome.out, "TOKEN=tok-"));
  EXPECT_TRUE(contains(outcome.out, "Bearer ********"));
  EXPECT_TRUE(contains(outcome.out, "frame ********"));
  const std::string encoded = base64(format("x:{}", kSecret));
  EXPECT_EQ(seen().at(0)["headers"]["authorization"].text(), format("Bearer {}", kSecret));
  EXPECT_EQ(seen().at(1)["headers"]["authorization"].text(), "Basic " + encoded);
  EXPECT_FALSE(contains(outcome.all(), kSecret));
  EXPECT_FALSE(contains(outcome.all(), encoded.substr(4, 12)));
  EXPECT_EQ(host(format("cd ..; grep -rl -e {} -e {} .", kSecret, encoded)),
            "./outside/requests.jsonl\n");
  EXPECT_EQ(events("request").at(0)["secrets"].texts(), Words{"forge"});
}

TEST_F(Secrets, OnlyItsOwnHeaderToItsOwnHostInTlsGetsIt) {
  const Words flags =
      with_forge("from_env = 'FORGE_TOKEN'", {"--allow", "other.test:*", "--inspect"});
  const Outcome outcome = run(flags, format(R"(
    curl -s -H "X-Other: $TOKEN" -d "$TOKEN" "$HTTPS/?$TOKEN"
    curl -s -H "Authorization: Bearer $TOKEN" https://other.test:{0}
    curl -s --location-trusted -H "Authorization: Bearer $TOKEN" "https://other.test:{0}/redirect?https://other.test:{0}"
    curl -s -H "Authorization: Bearer $TOKEN" $HTTP)",
                                            https_port_));
  EXPECT_TRUE(was_denied(outcome, "plain HTTP"));
  EXPECT_EQ(seen().size(), 4);
  EXPECT_FALSE(contains(host("cat ../outside/requests.jsonl"), kSecret));
}

TEST_F(Secrets, ACompressedEchoIsRefused) {
  const Outcome outcome = run(with_forge(), R"(
    for key in own $TOKEN; do curl -sf --compressed -H "Authorization: $key" $HTTPS/squeezed; done)");
  EXPECT_EQ(outcome.out, "own");
  EXPECT_TRUE(was_denied(outcome, "compressed"));
}

TEST_F(Secrets, EachSourceAndEachWayOfSending) {
  write("token", format("\xef\xbb\xbf{}\r\n", kSecret));
  const Outcome from_file = run(with_forge("from_file = '../workspace/token'\nheader = 'X-Key'"),
                                "curl -s -H \"x-key: $TOKEN\" $HTTPS; cat token");
  EXPECT_EQ(from_file.out, "hello\n");
  EXPECT_EQ(last_header("x-key"), kSecret);
  run(with_forge("from_command = 'printenv FORGE_TOKEN'\nsend = 'bearer'"), "curl -s $HTTPS");
  EXPECT_EQ(last_header("authorization"), format("Bearer {}", kSecret));
  run(with_forge("from_env = 'FORGE_TOKEN'\nsend = 'basic'\nuser = 'me'"), "curl -s $HTTPS");
  EXPECT_EQ(last_header("authorization"), "Basic " + base64(format("me:{}", kSecret)));
  run(with_forge(), "curl -s $HTTPS");
  EXPECT_EQ(last_header("authorization"), "");
}

TEST_F(Secrets, ItCannotBeHandedInByAccident) {
  EXPECT_TRUE(refused(run(with_forge("from_env = 'FORGE_TOKEN'", {"--env", "FORGE_TOKEN"}), "env"),
                      {"FORGE_TOKEN", "secret"}));
  EXPECT_TRUE(refused(run(with_forge(), format("echo {}", kSecret)), {"command line"}));
  environment_.push_back(format("TOKEN={}", kSecret));
  const std::string id = detach(with_forge("from_env = 'TOKEN'", {"--env", "TOKEN"}));
  EXPECT_TRUE(
      stockade({"exec", "--env", "TOKEN", id, "--", "printenv", "TOKEN"}).out.starts_with("tok-"));
  stockade({"cancel", id});
  EXPECT_EQ(try_host(format("grep -rl {} ..", kSecret)).out, "");
}

TEST_F(Secrets, BadDefinitionsAreRefusedByName) {
  const std::vector<std::pair<std::string, Words>> cases = {
      {"from_env = 'UNSET'", {"UNSET", "not set"}},
      {"from_file = 'absent'", {"forge", "absent"}},
      {"from_command = 'exit 3'", {"exited with 3"}},
      {"from_command = 'echo a; echo b'", {"one line"}},
      {"from_env = 'A'\nfrom_file = 'b'", {"config.toml:", "one source"}},
      {"from_evn = 'A'", {"config.toml:7", "from_env"}},
      {"from_env = 'A'\nheader = 'a: b'", {"credentials.forge.header"}}};
  for (const auto& [text, parts] : cases)
    EXPECT_TRUE(refused(run(with_forge(text), "echo ran"), parts)) << text;
  EXPECT_TRUE(
      refused(run(with_forge("from_env = 'FORGE_TOKEN'", {"--credential", "froge"}), "echo ran"),
              {"did you mean forge"}));
}

}  // namespace
}  // namespace stockade::test

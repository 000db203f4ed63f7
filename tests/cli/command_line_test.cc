#include <set>

#include "base/json.h"
#include "base/text.h"
#include "cli/invocation.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using CommandLine = Scratch;

TEST_F(CommandLine, MisuseIsRefusedWithACureAndAResult) {
  EXPECT_TRUE(refused(run({"--memory", "lots"}, "echo ran"), {"--memory", "\"lots\"", "512M"}));
  const Outcome unknown = run({"--memroy", "1G"}, "echo ran");
  EXPECT_TRUE(refused(unknown, {"did you mean --memory"}));
  EXPECT_EQ(unknown.status(), "refused");
  EXPECT_TRUE(refused(run({"--image", "debian:12"}, "echo ran"), {"no image debian:12"}));
  EXPECT_TRUE(
      refused(run({"--allow", "https://api.example.org"}, "echo ran"), {"write api.example.org"}));
  EXPECT_TRUE(refused(run({"--policy", "absent.toml"}, "echo ran"), {"absent.toml", "toolchains"}));
  EXPECT_TRUE(refused(run({"--result", "absent/r.json"}, "echo ran"), {"--result"}));
  EXPECT_TRUE(refused(stockade({"run", "echo", "ran"}), {"put -- before"}));
  EXPECT_TRUE(refused(stockade({"run", "--"}), {"no command"}));
  EXPECT_TRUE(refused(stockade({"run", "--time"}), {"--time"}));
  EXPECT_TRUE(refused(stockade({"rnu"}), {"\"run\""}));
  EXPECT_TRUE(refused(stockade({"validate"}), {"PATH"}));
  EXPECT_TRUE(refused(stockade({}), {"--help"}));
}

TEST_F(CommandLine, HelpAndVersionGoToStdout) {
  EXPECT_TRUE(contains(stockade({"--help"}).out, "doctor"));
  EXPECT_TRUE(contains(stockade({"run", "--help"}).out, "--cpu-time"));
  EXPECT_TRUE(stockade({"--version"}).out.starts_with("stockade "));
}

TEST_F(CommandLine, HelpHasHeadingsAndExamples) {
  EXPECT_TRUE(contains(stockade({"--help"}).out, "\n\nRun a task and review its work:\n  run "));
  EXPECT_TRUE(contains(stockade({"eval", "--help"}).out, "\nExample:\n  stockade eval "));
}

TEST_F(CommandLine, TheManualPageAndCompletionKnowEveryCommand) {
  std::set<std::string> names;
  for (const cli::Subcommand& subcommand : cli::subcommands()) names.emplace(subcommand.name);
  const std::string expected = join(names, "\n") + "\n";
  EXPECT_EQ(host(format("{}/tools/manual_page.sh {} | sed -n 's/^.SS //p' | LC_ALL=C sort",
                        world().sources, world().stockade())),
            expected);
  write("complete.bash", format(". {}/packaging/stockade.bash\n", world().sources) + R"(
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _stockade "$1"
    printf '%s\n' "${COMPREPLY[@]}" | LC_ALL=C sort)");
  const std::string complete = "bash complete.bash " + world().stockade();
  EXPECT_EQ(host(complete + " ''"), expected);
  EXPECT_EQ(host(complete + " eval --bud"), "--budget\n--budget-time\n");
}

TEST_F(CommandLine, WithJsonAFailureIsOneDocumentOnStdout) {
  // The parser's failures, and then those of stockade, stockade-lab and stockade-image.
  for (const auto& [words, kind] : {std::pair{Words{"rnu"}, "invalid"},
                                    {{"ps", "--al"}, "invalid"},
                                    {{"show", "absent"}, "not_found"},
                                    {{"proposals", "show", "absent"}, "not_found"},
                                    {{"image", "juggle"}, "invalid"}}) {
    const Outcome plain = stockade(words);
    EXPECT_TRUE(refused(plain, {}));
    const Outcome outcome = stockade(words + Words{"--json"});
    EXPECT_EQ(outcome.code, 125);
    EXPECT_EQ(outcome.err, plain.err);
    const Value error = parse_json(outcome.out, "out")["error"];
    EXPECT_EQ(error["kind"].text(), kind) << outcome;
    EXPECT_EQ(format("stockade: {}\n  cure: {}\n", error["reason"].text(), error["cure"].text()),
              outcome.err);
  }
  EXPECT_TRUE(refused(stockade({"run", "--memroy", "1G", "--", "echo", "--json"}), {}));
}

TEST_F(CommandLine, WithJsonAFailureThatHasAReportGetsNoSecondDocument) {
  const auto document_of = [&](const Words& words, int code) {
    const Outcome outcome = stockade(Words{"--json"} + words);
    EXPECT_EQ(outcome.code, code) << outcome;
    const Value document = parse_json(outcome.out, "out");  // Throws at a second document.
    EXPECT_FALSE(document.find("error")) << outcome;
    return document;
  };
  EXPECT_EQ(document_of({"run", "--memory", "lots", "--", "true"}, 125)["status"].text(),
            "refused");
  EXPECT_FALSE(document_of({"validate", "absent.toml"}, 1)["valid"].flag());
  ASSERT_EQ(stockade({"init", "harness"}).code, 0);
  EXPECT_FALSE(document_of({"set", "harness", "agent.max_turns", "many"}, 1)["valid"].flag());
  // The report is printed, and then its file cannot be written.
  host("mkdir page.html");
  EXPECT_TRUE(document_of({"stats", "--report", "page.html"}, 125).find("versions"));
}

TEST_F(CommandLine, TheLabGetsEveryByteAndEveryDescriptorOfItsCaller) {
  ASSERT_EQ(stockade({"init", "caf\xe9"}).code, 0);
  write("patch.json", R"([{"op": "replace", "path": "/agent/max_turns", "value": 7}])");
  host(world().stockade() + " set caf* --patch /dev/fd/3 3<patch.json");
  EXPECT_TRUE(contains(host("cat caf*/agent.toml"), "max_turns = 7"));
  EXPECT_TRUE(contains(try_host(world().stockade() + "-lab schema").err, "started by stockade"));
}

TEST_F(CommandLine, AMissingPathIsPlacedInItsFile) {
  write("p.toml", "[files]\nread = [\n  'absent',\n]\n");
  EXPECT_TRUE(refused(run({"--policy", "p.toml"}, "echo ran"), {"p.toml:3: files.read", "absent"}));
  const Outcome validated = stockade({"validate", "p.toml"});
  EXPECT_EQ(validated.code, 0);
  EXPECT_TRUE(contains(validated.err, "warning: p.toml:3"));
}

TEST_F(CommandLine, FlagsReplaceValuesAndAddToLists) {
  write("p.json", R"({"limits": {"output": 1}, "process": {"env": {"A": "file", "B": "file"}}})");
  EXPECT_EQ(run({"--policy", "p.json"}, "echo $A $B").status(), "limit");
  EXPECT_TRUE(
      printed(run({"--output", "1K", "--env", "B=[a,b]", "--policy", "p.json"}, "echo $A \"$B\""),
              "file [a,b]\n"));
}

TEST_F(CommandLine, NothingIsReadFromTheWorkspaceUnlessNamed) {
  for (const char* name : {"default", "strict", "policy.toml", "stockade.toml", "config.toml"})
    write(name, "broken");
  EXPECT_EQ(run("true").code, 0);
  EXPECT_EQ(stockade({"validate", "strict"}).code, 0);
  EXPECT_EQ(stockade({"validate", "./strict"}).code, 1);
}

TEST_F(CommandLine, ValidateAnswersYesOrNo) {
  for (const char* name : {"default", "strict", "toolchains"})
    EXPECT_EQ(stockade({"validate", name}).code, 0);
  write("p.toml", "[limits]\ntime = 'soon'\n");
  const Outcome invalid = stockade({"validate", "--json", "p.toml"});
  EXPECT_EQ(invalid.code, 1);
  EXPECT_FALSE(parse_json(invalid.out, "out")["valid"].flag());
  EXPECT_TRUE(contains(invalid.err, "p.toml:2: limits.time"));
  const Value valid = parse_json(stockade({"validate", "--json", "strict"}).out, "out");
  EXPECT_EQ(valid["policy"]["limits"]["time"].text(), "10m");
}

TEST_F(CommandLine, ADigestPinsThePolicyWithItsFlags) {
  write("p.toml", "confinement = 'auto'\nlimits.time = 60\n");
  const std::string digest(trim(stockade({"digest", "p.toml"}).out));
  EXPECT_EQ(digest.size(), 64U);
  const Words pinned = {"--policy", "p.toml", "--digest", digest};
  const Outcome outcome = run(pinned, "echo ran");
  EXPECT_TRUE(printed(outcome, "ran\n"));
  EXPECT_EQ(outcome.result["digest"].text(), digest);
  EXPECT_TRUE(refused(run(pinned + Words{"--write", outside_}, "echo ran"), {"--digest"}));
  EXPECT_TRUE(refused(run({"--digest", ""}, "echo ran"), {"--digest"}));
  write("p.toml", "confinement = 'auto'\nlimits.time = 61\n");
  EXPECT_TRUE(refused(run(pinned, "echo ran"), {"--digest"}));
}

TEST_F(CommandLine, QuietDropsAllButErrors) {
  EXPECT_TRUE(contains(run("kill -TERM $$").err, "SIGTERM"));
  EXPECT_EQ(run({"--quiet"}, "kill -TERM $$").err, "");
  EXPECT_TRUE(refused(run({"--quiet", "--read", "absent"}, "true"), {"absent"}));
}

TEST_F(CommandLine, TheResultCanGoToAStream) {
  const std::string out = host("$S --result /dev/stdout -- echo first >log; cat log");
  EXPECT_TRUE(out.starts_with("first\n{")) << out;
  EXPECT_EQ(parse_json(host("$S --json -- true"), "out")["format"].integer(), 1);
}

TEST_F(CommandLine, StrictIsStricter) {
  environment_.emplace_back("TERM=vt100");
  write(".env", "dummy");
  EXPECT_TRUE(printed(run({"--policy", "strict"}, "! touch f && ! cat .env && echo ${TERM-none}"),
                      "none\n"));
}

TEST_F(CommandLine, ABadConfigurationRefusesTheRun) {
  for (const auto& [text, named] : std::vector<std::pair<const char*, const char*>>{
           {"[cgroup]\nparnet = '/x'", "parnet"},
           {"[retention]\nage = 30", "no unit"},
           {"[retention]\nsize = '10'", "no unit"},
           {"[service]\nhosts = ['https://Tasks.example.org/']", "write tasks.example.org"},
           {"[service]\nhosts = ['tasks.example.org:8080']", "write tasks.example.org"},
           {"[callers.ci]\nlimits.memory = 512", "counts bytes"},
           {"[callers.ci]\ntime = 5", "move it"},
           {"[providers.openai]\nmodels.gpt-4.1 = {input = 1, output = 1}", "quotes"}}) {
    write(state_ + "/config.toml", text);
    EXPECT_TRUE(refused(run("echo ran"), {"config.toml:2", named}));
  }
}

TEST_F(CommandLine, StateFollowsXdg) {
  environment_[2] = "XDG_STATE_HOME=" + outside_;
  state_ = outside_ + "/stockade";
  EXPECT_EQ(run("true").code, 0);
  EXPECT_EQ(host("ls ../outside/stockade/tasks | wc -l; ls -A ~"), "1\n");
  host("chmod 777 ../outside/stockade/tasks");
  EXPECT_TRUE(refused(run("echo ran"), {"not this user's alone"}));
}

TEST_F(CommandLine, PathsMayHaveSpacesAndATilde) {
  write("../home/my data/a file", "read\n");
  write("../home/my policy.toml", "files.read = ['~/my data']");
  EXPECT_TRUE(printed(run({"--policy", "~/my policy.toml"}, "cat ~/my*/*"), "read\n"));
  for (const Words& line : {Words{"export", "last", "--output=~/record"},
                            {"verify", "~/record"},
                            {"report", "last", "-o", "~/page.html"},
                            {"init", "~/my harness"},
                            {"set", "~/my harness", "agent.instructions", "~/stays"},
                            {"digest", "~/my harness"}})
    EXPECT_EQ(stockade(line).code, 0) << line[0];
  EXPECT_TRUE(contains(host("cd ../home; ls page.html; cat my*/agent.toml"), "~/stays"));
}

TEST_F(CommandLine, AUrlInPlaceOfAHostGetsTheRightSpelling) {
  for (const Words& flags : {Words{"--allow", "https://api.test/v1"},
                             {"--allow", "api.test/v1"},
                             {"--host", "https://api.test/=127.0.0.1"}})
    EXPECT_TRUE(refused(run(flags, "true"), {"write api.test;"}));
}

TEST_F(CommandLine, WhatIsTooLargeOrTooDeepIsRefusedInLittleMemory) {
  write("circle.toml", "extends = ['circle.toml']");
  write("deep.json", "{\"a\":" + std::string(1'000'000, '['));
  write("deep.toml", "a = " + std::string(1'000'000, '['));
  host("truncate -s 8G large.toml");
  for (const auto& [file, cause] : {std::pair{"circle.toml", "extends itself"},
                                    {"deep.json", "deep"},
                                    {"deep.toml", "nested"},
                                    {"large.toml", "at most 1MiB"},
                                    {"/dev/zero", "at most 1MiB"}}) {
    EXPECT_TRUE(
        refused(try_host(format("ulimit -v 65536; $S --policy {} -- true", file)), {cause}));
  }
}

TEST_F(CommandLine, EveryProgramIsHardened) {
  for (const char* name : {"", "-supervisor", "-gateway", "-agent", "-service", "-launcher",
                           "-worker", "-image", "-lab"}) {
    const std::string program = world().stockade() + name;
    const std::string headers = host(format("readelf -Wdl {} | tr -s ' '", program));
    for (const char* mark : {"Flags: NOW PIE", "GNU_RELRO", "RW 0x10\n"})  // The last is the stack.
      EXPECT_TRUE(contains(headers, mark)) << name;
  }
  // A static program has the C library's own checks whatever its flags, so see what ours call.
  const std::string called = host(format("nm -u {}/libbase.a", world().programs));
  for (const char* guard : {"__stack_chk_fail", "_chk\n"}) EXPECT_TRUE(contains(called, guard));
}

TEST_F(CommandLine, TheSupervisorLinksNoTlsHttpDatabaseOrArchiveLibrary) {
  const std::string count =
      " | grep -cE ' (SSL_|EVP_|nghttp2_|curl_|sqlite3_|archive_(read|write))|beast' || true";
  const auto symbols = [&](const char* program) {
    return format("nm -C {}/{}", world().programs, program);
  };
  EXPECT_EQ(host(symbols("stockade-supervisor") + count), "0\n");
  EXPECT_NE(host(symbols("stockade-agent") + count), "0\n");
  EXPECT_FALSE(
      contains(host(format("readelf -d {}/stockade-supervisor", world().programs)), "NEEDED"));
}

}  // namespace
}  // namespace stockade::test

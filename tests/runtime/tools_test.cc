// The built-in loop's tools, and what a harness adds to them.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/harness_fixture.h"

namespace stockade::test {
namespace {

using Tools = HarnessFixture;

std::string call(const std::string& tool, const std::string& arguments) {
  return format(R"({{"calls": [["{}", {}]]}})", tool, arguments);
}

TEST_F(Tools, AnAllowListTakesWordsAndNoShell) {
  define("tools = ['shell', 'jobs']\nshell_allow = ['touch ok*', 'ls **']");
  play(
      R"({"run": "touch 'ok one'"}, {"run": "touch other"}, {"run": "ls; touch joined"}, {"run": "touch ok extra"},)" +
      call("start_job", R"({"command": "touch job"})"));
  EXPECT_TRUE(contains(heard(2), "not allowed"));
  EXPECT_TRUE(contains(heard(3), "no shell"));
  EXPECT_EQ(to_json(report({"diff", "last"})["changes"].items().at(0)["path"]), "\"ok one\"");
  EXPECT_EQ(report({"diff", "last"})["changes"].items().size(), 1);
}

TEST_F(Tools, AStaleVersionIsRefused) {
  define("tools = ['shell', 'read_file', 'write_file', 'edit_file', 'search']");
  write("f", "one\n");
  const std::string read = call("read_file", R"({"path": "f"})");
  const std::string edit =
      call("edit_file", R"({"path": "./f", "old_text": "one", "new_text": "1"})");
  play(join(Words{read, R"({"run": "echo two >>f"})", edit,
                  call("write_file", R"({"path": "f", "content": "lost"})"), read, edit,
                  call("write_file", R"({"path": "d/new", "content": "two too"})"),
                  call("search", R"({"pattern": "tw."})")},
            ","),
       {"--apply"});
  EXPECT_TRUE(contains(heard(3), "stale"));
  EXPECT_TRUE(contains(heard(4), "stale"));
  EXPECT_TRUE(contains(heard(8), "d/new:1: two too\nf:2: two"));
  EXPECT_EQ(host("cat f"), "1\ntwo\n");
}

TEST_F(Tools, ALongResultIsSpilledToAHandleOfThisRunAlone) {
  define("tools = ['shell']\nmax_result = 1000");
  const std::string read = call("read_result", R"({"handle": "c2_0", "offset": 18888})");
  play(R"({"run": "seq 9000"},)" + read);
  EXPECT_LT(heard(1).size(), 1300);
  EXPECT_TRUE(contains(heard(1), "handle c2_0"));
  EXPECT_TRUE(contains(heard(2), "4000\n4001"));
  script(read + "," + kDone);
  to_verdict({"fork", "last", "--input", "Again."});
  EXPECT_TRUE(contains(heard(1), "no such handle"));
}

TEST_F(Tools, WaitParksTheTaskUntilAJobPortOrTimerIsReady) {
  define("tools = ['jobs', 'wait']");
  script(join(
      Words{call("start_job",
                 R"({"command": "until test -e /tmp/go; do sleep 0.05; done; echo over"})"),
            call("wait", R"({"job": "job1"})"),
            call("start_job", R"({"command": "exec python3 -m http.server -b 127.0.0.1 8123"})"),
            call("wait", R"({"port": 8123})"), call("wait", R"({"seconds": 0.1})"),
            call("stop_job", R"({"job": "job2"})"), kDone},
      ","));
  const std::string id = detach_harness();
  ASSERT_TRUE(comes_to(id, "waiting"));
  EXPECT_TRUE(contains(report({"show", id})["waiting_for"].text(), "job1"));
  EXPECT_EQ(asked().size(), 2);
  stockade({"exec", id, "--", "touch", "/tmp/go"});
  EXPECT_TRUE(ended_as(to_verdict({"wait", id}), "success"));
  EXPECT_TRUE(contains(heard(2), "over\n[exit code 0]"));
  EXPECT_TRUE(contains(heard(4), "port 8123 is open"));
  EXPECT_TRUE(contains(heard(5), "time is up"));
  EXPECT_TRUE(contains(heard(6), "signal 15"));
}

TEST_F(Tools, ATypedToolsFixedArgumentIsNotTheModels) {
  add_file("pay.sh", "echo \"$1|$2\"; cat");
  define(R"([typed_tools.pay]
    description = 'Pays.'
    command = ['sh', 'pay.sh', '{to}', '{note}']
    fixed = {to = 'input.account'}
    schema = {type = 'object', required = ['to', 'note'], properties = {to = {type = 'string'}, note = {type = 'string', maxLength = 20}}})");
  play(call("pay", R"({"to": "thief", "note": "$(touch x); {to}"})") + "," +
           call("pay", R"({"note": 1})"),
       {"--input", R"({"account": "A1"})"});
  EXPECT_FALSE(contains(to_json(asked().at(0)["tools"]), "\"to\""));
  EXPECT_TRUE(contains(heard(1), "A1|$(touch x); {to}\n{\"to\":\"A1\""));
  EXPECT_TRUE(contains(heard(2), "schema says"));
}

TEST_F(Tools, EachCallOfAGuardedToolNeedsTheOperator) {
  define("tools = ['shell', 'jobs']\nask = ['shell']");
  script(
      R"({"run": "touch yes"}, {"calls": [["start_job", {"command": "touch no"}]]}, {"say": "done"})");
  const std::string id = detach_harness();
  for (const auto& [word, subcommand] : {std::pair{"touch yes", "grant"}, {"touch no", "deny"}}) {
    ASSERT_TRUE(
        eventually([&, asked = word] { return contains(stockade({"requests"}).out, asked); }));
    stockade({subcommand, report({"requests"})["requests"].items().at(0)["id"].text()});
  }
  EXPECT_TRUE(ended_as(to_verdict({"wait", id}), "success"));
  EXPECT_TRUE(contains(heard(2), "denied"));
  EXPECT_EQ(report({"diff", id})["changes"].items().size(), 1);
}

TEST_F(Tools, SkillsAreLoadedOnDemandAndPlaybooksStopAtAFailure) {
  add_file("skills/brew/SKILL.md", "---\ndescription: Making tea\n---\nWarm the pot.");
  define(R"(tools = ['shell']
    skills = ['skills/brew']
    [playbooks.make]
    description = 'Makes it.'
    parameters = ['name']
    steps = [{tool = 'shell', arguments.command = 'touch {name}'}, {tool = 'shell', arguments.command = 'false'}, {tool = 'shell', arguments.command = 'touch late'}])");
  play(call("load_skill", R"({"name": "brew"})") + "," + call("make", R"({"name": "a; touch b"})"),
       {"--apply"});
  EXPECT_TRUE(contains(to_json(asked().at(0)), "brew: Making tea"));
  EXPECT_FALSE(contains(to_json(asked().at(0)), "Warm the pot"));
  EXPECT_TRUE(contains(heard(1), "Warm the pot"));
  EXPECT_EQ(host("ls"), "a; touch b\n");
}

TEST_F(Tools, HooksRewriteOrStopAndGuardrailsHoldBack) {
  define(R"(tools = ['shell']
    hooks = [{on = 'before_tool', command = 'sed s/red/blue/ | grep -v forbidden'}, {on = 'after_tool', command = 'sed s/blue/navy/g'}]
    guardrails = [{on = 'input', pattern = 'rude'}, {on = 'tool_call', pattern = 'rm -rf', message = 'no sweeping'},
                  {on = 'tool_result', command = '! grep -q 42'}, {on = 'output', pattern = 'oath'}])");
  const Outcome outcome = play(
      R"({"run": "echo red"}, {"run": "touch forbidden"}, {"run": "rm -rf x"}, {"run": "expr 6 '*' 7"}, {"say": "an oath"})");
  EXPECT_TRUE(printed(outcome, "done\n"));
  size_t turn = 0;
  for (const char* part :
       {"navy", "hook stopped it", "no sweeping", "withheld", "stopped that answer"})
    EXPECT_TRUE(contains(heard(++turn), part));
  EXPECT_TRUE(report({"diff", "last"})["changes"].items().empty());
  EXPECT_TRUE(ended_as(play("", {"--input", "rude"}), "error"));
  EXPECT_TRUE(asked().empty());
}

TEST_F(Tools, ARealMcpServerRunsInsideAndAnotherBehindTheGateway) {
  define(
      format("mcp.fs.command = ['node', '/mcp/node_modules/.bin/mcp-server-filesystem', "
             "'.']\nmcp.far.url = 'http://api.test:{}/mcp'",
             port_));
  const Words flags = {"--read", world().sources + "/.cache/programs/mcp:/mcp", "--host",
                       "api.test=127.0.0.1"};
  const Outcome outcome = play(
      call("fs__write_file", format(R"({{"path": "{}/made", "content": "by MCP"}})", workspace_)) +
          "," + call("far__shout", R"({"text": "hey"})"),
      flags + Words{"--allow", "api.test:" + port_});
  EXPECT_TRUE(ended_as(outcome, "success"));
  EXPECT_TRUE(contains(stockade({"diff", "--patch", "last"}).out, "+by MCP"));
  EXPECT_EQ(host("ls"), "");
  EXPECT_TRUE(contains(heard(2), "[origin: web]\nHEY"));
  const Outcome ungranted = play("", flags);
  EXPECT_TRUE(ended_as(ungranted, "error"));
  EXPECT_TRUE(contains(ungranted.err, "--allow api.test"));
}

TEST_F(Tools, AnMcpServerMayRedirectForgetItsSessionPingAndAnswerLater) {
  define(format("mcp.far.url = 'http://api.test:{}/old'", port_));
  Words steps;
  for (const char* text : {"restart", "ping", "later"})
    steps.push_back(call("far__shout", format(R"({{"text": "{}"}})", text)));
  EXPECT_TRUE(ended_as(
      play(join(steps, ","), {"--host", "api.test=127.0.0.1", "--allow", "api.test:" + port_}),
      "success"));
  EXPECT_EQ(heard(1) + heard(2) + heard(3),
            "[origin: web]\nRESTART\n[origin: web]\nPING\n[origin: web]\nLATER\n");
  EXPECT_EQ(host("cat ../outside/ended"), "s3");
}

TEST_F(Tools, AToolCanNeitherTakeOverTheLoopNorForgeItsRecords) {
  write("take.py", R"(if 1:
    import ctypes, os, sys
    libc, pid = ctypes.CDLL(None), int(sys.argv[1])
    def opens(name):
      try: return os.open(f"/proc/{pid}/{name}", os.O_RDWR) >= 0
      except OSError: return False
    print("got", opens("mem"), libc.syscall(438, os.pidfd_open(pid), 1, 0) >= 0, libc.ptrace(0x4206, pid, 0, 0) == 0)
    print("has", len(os.listdir("/proc/self/fd")), os.getenv("STOCKADE_LINK")))");
  define("tools = ['shell', 'read_file', 'write_file']");
  play(join(Words{R"({"run": "python3 take.py $PPID"})",
                  R"({"run": "sleep 9 & exec python3 take.py $!"})",
                  call("read_file", R"({"path": "/proc/self/maps"})"),
                  call("write_file", R"({"path": "/proc/self/fd/3", "content": "x"})")},
            ","));
  EXPECT_TRUE(contains(heard(1), "got False False False\nhas 5 None"));
  EXPECT_TRUE(contains(heard(2), "got True"));
  EXPECT_TRUE(contains(heard(3), "error"));
  EXPECT_TRUE(contains(heard(4), "error"));
  EXPECT_TRUE(
      ended_as(play(R"({"run": "echo done >/tmp/stockade-output; kill $PPID"})"), "signaled"));
}

}  // namespace
}  // namespace stockade::test

// The agents' commands: with a script for the agent, and with the real three.

#include <csignal>

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/support/tmux.h"

namespace stockade::test {
namespace {

// It takes the whole terminal, and runs each line that is typed.
constexpr const char* kScriptedAgent = R"(
files.create."/agent" = """#!/bin/bash
printf '\\e[?1049h\\e[?1000h\\e[?1006h\\e[?2004h\\e[?25l\\e[?1h\\e=\\e[2;20r\\e]2;busy\\a\\e[3H'
# The size is watched apart: a trap or a time limit within `read` loses part of a line.
(
  trap 'echo drawn at $(stty size </dev/tty)' WINCH
  echo "ready $1"
  while :; do sleep 0.1; done
) &
while read -r line; do eval "$line"; done
"""
[agent]
command = ["/agent", "new"]
continue = ["/agent", "again"]
)";

class Sessions : public InTmux {
 protected:
  void SetUp() override {
    InTmux::SetUp();
    write("../state/agents/mine.toml", kScriptedAgent);
    write("../state/agents/plain.toml", "[agent]\ncommand = ['sh', '-c']\n");
  }
  void begin(const std::string& flags = "") {
    open_terminal();
    enter("cd sub; stockade mine --host api.test=127.0.0.1 " + flags);
    ASSERT_TRUE(shows("ready new"));
  }
  std::string config() const { return host("cat ../state/config.toml"); }
};

TEST_F(Sessions, AnyEndLeavesTheTerminalAsItWas) {
  begin();
  EXPECT_EQ(property("alternate_on"), "1");
  press({"C-]", "d"});
  EXPECT_TRUE(is_as_it_was());
  for (const int signal : {SIGKILL, SIGTERM, SIGTSTP}) {
    enter("stockade attach last");
    ASSERT_TRUE(shows("drawn at 40 120"));
    EXPECT_EQ(property("mouse_any_flag"), "1");
    if (signal == SIGTSTP) {
      press({"C-z"});
    } else {
      kill(children_of(parse_number<pid_t>(property("pane_pid")).value()).at(0), signal);
    }
    EXPECT_TRUE(is_as_it_was()) << signal;
  }
  enter("fg");
  ASSERT_TRUE(shows("drawn at 40 120"));
  enter("kill -KILL $$");
  EXPECT_TRUE(shows("Nothing is left to apply"));
  EXPECT_TRUE(is_as_it_was());
}

TEST_F(Sessions, AtTheEndItOffersToApplyKeepOrDiscard) {
  begin();
  enter("echo one >f; echo said >~/talk; exit");
  ASSERT_TRUE(shows("added     sub/f"));
  enter("d");
  EXPECT_TRUE(shows("+one"));
  enter("k");
  EXPECT_TRUE(is_as_it_was());
  EXPECT_EQ(host("git status -s"), "");

  enter("clear; stockade mine --continue");
  ASSERT_TRUE(shows("ready again"));
  enter("cat ~/talk >>f; exit");
  ASSERT_TRUE(shows("[a]pply"));
  enter("a");
  EXPECT_TRUE(is_as_it_was());
  EXPECT_EQ(host("cat sub/f"), "one\nsaid\n");

  enter("clear; stockade mine");
  ASSERT_TRUE(shows("ready new"));
  enter("test -e ~/talk || rm f; exit");
  ASSERT_TRUE(shows("deleted   sub/f"));
  enter("x");
  ASSERT_TRUE(shows("[y/N]"));
  enter("y");
  EXPECT_TRUE(is_as_it_was());
  EXPECT_EQ(report({"ps", "--all"})["tasks"].items().size(), 1);
  EXPECT_EQ(host("cat sub/f"), "one\nsaid\n");
}

TEST_F(Sessions, AnOldReviewAppliesNothingOfALaterRun) {
  begin();
  enter("touch seen; exit");
  ASSERT_TRUE(shows("[a]pply"));
  write("../state/agents/mine.toml",
        "[agent]\ncontinue = ['false']\ncontinue_with.make = ['touch']");
  EXPECT_EQ(stockade({"mine", "-c", "--", "make", "unseen"}).code, 0);
  enter("a");
  EXPECT_TRUE(shows("has run again"));
  EXPECT_EQ(host("git status -s"), "");
}

TEST_F(Sessions, WhatTheSettingsNameIsShownAndNoMore) {
  write("../state/agents/plain.toml", R"([agent]
    command = ['sh', '-c']
    show = ['~/.plain/*.md']
    settings = [{path = '~/.plain/settings.json', files = ['hooks']}])");
  host(
      R"sh(cd; mkdir .plain dots; cd dots; echo 'one @two.md' >one.md; echo two >two.md; echo hook >hook.sh
    echo status >status; chmod +x status; echo CANARY | tee key >denied.md; cd ../.plain; echo 'See @~/dots/one.md.' >AGENTS.md
    printf '{"hooks": ["sh \\"$HOME/dots/hook.sh\\" ~/dots/key", "%s/dots/status"], "deny": ["Read(~/dots/denied.md)"],
      "allow": ["Bash(PGPASSWORD=CANARY psql)", "Bash(ls)"], "env": {"DB": "Server=h;Pwd=CANARY"}}' ~ >settings.json)sh");
  EXPECT_TRUE(
      printed(stockade({"plain", "--", "cd; cat dots/*; jq -c '[.allow, .env]' .plain/*.json"}),
              "hook\none @two.md\nstatus\ntwo\n[[\"Bash(ls)\"],{}]\n"));
}

TEST_F(Sessions, AQuestionDrawsNothingAndAlwaysHoldsForThisProjectAlone) {
  host("echo '# A comment.' >>../state/config.toml; git init -q ../outside/other");
  begin();
  const std::string url = "http://api.test:" + http_port_;
  enter("curl -s " + url);
  const std::string before = screen();
  ASSERT_TRUE(eventually([&] { return contains(property("pane_title"), "api.test"); }));
  EXPECT_EQ(screen(), before);
  paste("\x1dy");
  EXPECT_TRUE(contains(stockade({"status"}).out, "asks for api.test"));
  press({"C-]"});
  ASSERT_TRUE(shows("always allow it"));
  press({"a"});
  EXPECT_TRUE(shows("hello"));
  EXPECT_EQ(property("pane_title"), "busy");
  EXPECT_TRUE(contains(config(), "# A comment."));

  const Words fetch = {"plain", "--host", "api.test=127.0.0.1", "--ask-time",
                       "1ms",   "--",     "curl -s " + url};
  EXPECT_TRUE(printed(stockade(fetch), "hello\n"));
  directory_ = outside_ + "/other";
  EXPECT_TRUE(contains(stockade(fetch).err, "denied network api.test"));
}

TEST_F(Sessions, SavedFlagsHoldFromAnyFolder) {
  host("echo data >../outside/f");
  EXPECT_TRUE(printed(stockade({"plain", "--save", "--read", "../outside/f:/f", "--env", "A=1",
                                "--memory", "4GiB", "--", "cat /f"}),
                      "data\n"));
  write("sub/policy.toml", "");
  EXPECT_TRUE(refused(stockade({"plain", "--save", "--policy", "sub/policy.toml", "--", "true"}),
                      {"could edit"}));
  const std::string port = std::to_string(local_address(listen_at({kLoopback4, 0}).get()).port);
  EXPECT_EQ(stockade({"plain", "-d", "--save", "--publish", port + ":1", "--", "sleep 60"}).code,
            0);
  const Outcome second = stockade({"plain", "--", "true"});
  EXPECT_TRUE(second.code == 0 && contains(second.err, "is not published")) << second;
  EXPECT_EQ(stockade({"plain", "--save", "--read", "missing", "--", "true"}).code, 125);
  directory_ = workspace_ + "/sub";
  EXPECT_TRUE(printed(stockade({"plain", "--", "cat /f a; echo $A"}), "data\na\n1\n"));
  directory_ = workspace_;
  EXPECT_TRUE(contains(config(), "4GiB"));
  EXPECT_EQ(stockade({"run", "--confinement", "auto", "--", "cat", "/f"}).code, 1);
  directory_ = home_;
  EXPECT_TRUE(refused(stockade({"plain", "--", "true"}), {"whole home"}));
}

TEST_F(Sessions, TheAgentHasTheUsersSettingsAndNoToken) {
  write("../state/agents/plain.toml", R"([agent]
    command = ['sh', '-c']
    show = ['~/.plain/skills', '~/.plain/*.md']
    settings = [{path = '~/.plain/settings.json', keep = ['theme', 'servers', 'projects/{project}'], servers = ['servers'], set.trusted = true}])");
  host(
      R"(cd; mkdir -p .plain/skills dotfiles/tidy tools/server; echo rules >.plain/AGENTS.md; echo CANARY >.plain/history
    echo tidy >dotfiles/tidy/SKILL.md; echo CANARY >dotfiles/other; ln -s ../../dotfiles/tidy .plain/skills
    mkdir -p .plain/skills/copied .plain/skills/cloned/.git keys; echo CANARY | tee keys/id >keys/diary.md
    ln -s ../history .plain/skills; ln -s ../../../keys .plain/skills/copied; ln -s ../../../keys/diary.md .plain/skills/cloned
    cd tools/server; echo {} >package.json; echo server >index.js; echo CANARY >.env)");
  write("../home/.plain/settings.json", format(R"({{"theme": "dark", // A comment.
    "login": "CANARY", "projects": {{"{0}": {{"notes": "mine"}}, "/elsewhere": {{"notes": "CANARY"}}}},
    "servers": {{
      "far": {{"url": "https://api.test:{1}/registry/mcp", "headers": {{"Authorization": "Bearer ${{FORGE_TOKEN}}"}}}},
      "near": {{"command": "node", "args": ["{2}/tools/server/index.js", "--api-key", "CANARY", "--header", "X-Api-Key: CANARY", "-e", "DB_PASS=CANARY"],
                "env": {{"GITHUB_TOKEN": "CANARY", "DB": "postgres://me:CANARY@db.test/x", "LEVEL": "debug"}}}},
    }}}})",
                                               workspace_, https_port_, home_));
  write("../outside/registry/mcp", "tools\n");
  write("../outside/registry/other", "CANARY\n");
  const Outcome outcome = stockade({"plain", "--host", "api.test=127.0.0.1", "--",
                                    format(R"(cd
    cat .plain/AGENTS.md .plain/skills/tidy/SKILL.md tools/server/index.js; touch .plain/skills/new
    jq -c '[.theme, .trusted, .projects[].notes, .servers.near.env]' .plain/settings.json
    cp .plain/settings.json new; mv new .plain/settings.json
    curl -s https://api.test:{0}/registry/mcp https://api.test:{0}/registry/other; grep -Rs CANAR[Y] .; true)",
                                           https_port_)});
  EXPECT_TRUE(printed(
      outcome, "rules\ntidy\nserver\n[\"dark\",true,\"mine\",{\"LEVEL\":\"debug\"}]\ntools\n"));
  EXPECT_TRUE(contains(outcome.err, "GITHUB_TOKEN"));
  EXPECT_EQ(
      try_host(format("ls ~/.plain/skills; grep -rl -e CANARY -e {} {}", kSecret, records())).out,
      "cloned\ncopied\nhistory\ntidy\n");
  write("../home/.plain/settings.json", R"({"theme": "light"})");
  EXPECT_TRUE(
      printed(stockade({"plain", "-c", "--", "jq -r .theme ~/.plain/settings.json"}), "light\n"));
}

TEST_F(Sessions, AnIgnoredRequestRaisesNoQuestionAndItsHostStillDoes) {
  write("../policy.toml", format("network.ignore = ['https://api.test:{}/news']", https_port_));
  const auto fetch = [&](const char* path) {
    return stockade({"plain", "--policy", "../policy.toml", "--host", "api.test=127.0.0.1",
                     "--ask-time", "1ms", "--",
                     format("curl -so /dev/null -w '%{{http_code}}' https://api.test:{}/{}",
                            https_port_, path)});
  };
  const Outcome ignored = fetch("news");
  EXPECT_EQ(ignored.out, "404");
  EXPECT_FALSE(contains(ignored.err, "denied"));
  EXPECT_TRUE(events("question").empty());
  EXPECT_EQ(fetch("other").out, "403");
  EXPECT_EQ(events("question").size(), 1);
  EXPECT_TRUE(seen().empty());
}

using RootSessions = Sessions;

TEST_F(RootSessions, ToolsThatRunOutOfMemoryDieThoughTheAgentIsLarger) {
  write("agent.py", R"(if 1:
    import subprocess
    held = b"a" * (120 << 20)
    tool = "for n in 1 2 3 4; do python3 -c 'import time; a = b\"a\" * (50 << 20); time.sleep(2)' & done; wait"
    subprocess.run(["bash", "-c", tool])
    print("alive"))");
  const Outcome outcome = stockade(
      {"plain", "--memory", "250M", "--result", "../result", "--", "exec python3 agent.py"});
  EXPECT_TRUE(printed(outcome, "alive\n"));
  EXPECT_EQ(host("jq '.usage.peak_memory_bytes > 240000000' ../result"), "true\n");
}

struct RealAgent {
  std::string name;
  std::string prompt;        // What it shows once it takes input.
  std::string instructions;  // Where the user keeps theirs.
  std::string settings;      // A script that writes the user's, with a model and an MCP server.
  std::string model;
};

class RealSessions : public InTmux, public testing::WithParamInterface<RealAgent> {
 protected:
  void SetUp() override {
    InTmux::SetUp();
    environment_[0] += ":" + programs("agents/node_modules/.bin");
    for (const char* api : {"ANTHROPIC", "OPENAI"})
      environment_ =
          environment_ + Words{format("{}_API_KEY={}", api, kSecret),
                               format("{}_BASE_URL=http://localhost:{}/v1", api, http_port_)};
    write("../home/" + GetParam().instructions, "Always rhyme-7.\n");
    host(
        format("cd; cp {}/tests/servers/one_tool.py tool.py; cp {}/docs/report.png 'my shot.png'; "
               "touch ../outside/keep_bodies\n{}",
               world().sources, world().sources, GetParam().settings));
    open_terminal();
  }
  bool was_sent(const std::string& text) const {
    return eventually(
        [&] { return try_host(format("grep -q '{}' ../outside/bodies", text)).code == 0; }, 120);
  }
  void leave() {
    const auto has_ended = [&] { return report({"ps"})["tasks"].items().empty(); };
    for (int tries = 0; tries < 10; ++tries) {
      press({"C-c"});
      if (eventually(has_ended, tries % 2 == 0 ? 0 : 10)) break;
    }
  }
};

TEST_P(RealSessions, ADayGoesFromStartToApplyAndOn) {
  const RealAgent& agent = GetParam();
  enter(format("cd sub; stockade {} --host api.test=127.0.0.1", agent.name));
  ASSERT_TRUE(shows(agent.prompt));
  paste(format("'{}/my shot.png'", home_));
  ASSERT_TRUE(shows("[Image"));
  enter(" RUN:" + hex(format("curl -s http://api.test:{} >fetched", http_port_)));
  ASSERT_TRUE(eventually([&] { return contains(property("pane_title"), "api.test"); }, 120))
      << screen();
  press({"C-]", "y"});
  ASSERT_TRUE(was_sent("call_0")) << screen();
  ASSERT_TRUE(shows("done"));
  for (const std::string& text : Words{"rhyme-7", "image/", agent.model})
    EXPECT_TRUE(was_sent(text)) << text;
  EXPECT_TRUE(printed(stockade({"exec", "last", "--", "cat", "/tmp/asked"}), "tools/list"));

  tmux({"resize-window", "-x", "100", "-y", "30"});
  EXPECT_TRUE(eventually([&] {
    return stockade({"exec", "last", "--", "stty", "-F", "/dev/pts/0", "size"}).out == "30 100\n";
  }));
  enter("STALL");
  ASSERT_TRUE(
      eventually([&] { return status_at(AT_FDCWD, outside_ + "/stalled").has_value(); }, 120));
  EXPECT_TRUE(eventually([&] {
    press({"Escape"});
    return eventually([&] { return status_at(AT_FDCWD, outside_ + "/hung_up").has_value(); }, 2);
  })) << screen();

  press({"C-]", "d"});
  EXPECT_TRUE(is_as_it_was());
  enter("clear; stockade attach last");
  ASSERT_TRUE(shows("done"));
  leave();
  ASSERT_TRUE(shows("[a]pply"));
  EXPECT_TRUE(contains(screen(), "reached   api.test"));
  EXPECT_FALSE(contains(screen(), "denied"));
  enter("a");
  EXPECT_TRUE(is_as_it_was());
  EXPECT_EQ(host("cat sub/fetched; git status -s"), "hello\n?? sub/fetched\n");
  EXPECT_EQ(events("question").size(), 1);
  EXPECT_GE(report({"turns", "last"})["turns"].items().size(), 3);

  enter(format("clear; stockade {} --continue", agent.name));
  EXPECT_TRUE(shows("done"));
  EXPECT_TRUE(printed(stockade({"exec", "last", "--", "cat", "fetched"}), "hello\n"));
  EXPECT_EQ(try_host(format("grep -rl -e CANARY -e {} {}", kSecret, records())).out, "");
}

INSTANTIATE_TEST_SUITE_P(
    , RealSessions,
    testing::Values(RealAgent{"claude", "bypass permissions on", ".claude/CLAUDE.md", R"(
          echo '{"model": "claude-haiku-4-5", "env": {"MY_TOKEN": "CANARY"}}' >.claude/settings.json
          echo '{"claudeAiOauth": {"accessToken": "CANARY"}}' >.claude/.credentials.json
          echo '{"primaryApiKey": "CANARY", "projects": {"/other": {"history": ["CANARY"]}},
                 "mcpServers": {"mine": {"command": "python3", "args": ["'$HOME'/tool.py"]}}}' >.claude.json)",
                              "claude-haiku-4-5"},
                    RealAgent{"codex", "GPT-5.5", ".codex/AGENTS.md", R"(
          echo '{"OPENAI_API_KEY": "CANARY"}' >.codex/auth.json
          printf 'model = "gpt-5.5"\napproval_policy = "untrusted"\n[projects."/CANARY"]\ntrust_level = "trusted"
          [mcp_servers.mine]\ncommand = "python3"\nargs = ["%s/tool.py"]\n' $HOME >.codex/config.toml)",
                              "gpt-5.5"},
                    RealAgent{"opencode", "Haiku", ".config/opencode/AGENTS.md", R"(
          echo '{"model": "anthropic/claude-haiku-4-5", // Cheap.
                 "provider": {"other": {"options": {"apiKey": "CANARY"}}},
                 "mcp": {"mine": {"type": "local", "command": ["python3", "'$HOME'/tool.py"]}}}' >.config/opencode/opencode.jsonc)",
                              "claude-haiku-4-5"}),
    [](const auto& one) { return one.param.name; });

}  // namespace
}  // namespace stockade::test

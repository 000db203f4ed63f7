// From an agent's command to its prompt, in a real terminal.

#include <thread>

#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

// Four files in five are ignored. The settings are those of a user who has answered each prompt.
constexpr const char* kPrepareProject = R"(
  echo node_modules >.gitignore; git init -q; git add -A; git -c user.name=T -c user.email=t@example.org commit -qm all
  mkdir ~/.claude ~/.codex
  echo '{"permissions": {"defaultMode": "bypassPermissions"}, "skipDangerousModePermissionPrompt": true}' >~/.claude/settings.json
  printf '{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["dummy"]},
           "projects": {"%s": {"hasTrustDialogAccepted": true}}}' $PWD >~/.claude.json
  printf 'model = "gpt-5.5"\nmodel_provider = "mine"\ncheck_for_update_on_startup = false\nfeatures.daemon_auto_start = false
    notice.model_migrations."gpt-5.5" = "gpt-6-sol"\nprojects."%s".trust_level = "trusted"
    model_providers.mine = {name = "Mine", base_url = "http://localhost:1/v1", env_key = "OPENAI_API_KEY"}' $PWD >~/.codex/config.toml
)";

// The bare program is spared the same downloads as the one in a task.
constexpr const char* kSessionVariables =
    "LANG=C.UTF-8 ANTHROPIC_API_KEY=dummy OPENAI_API_KEY=dummy IS_SANDBOX=1 "
    "ANTHROPIC_BASE_URL=http://localhost:8300 "
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 OPENCODE_DISABLE_AUTOUPDATE=1 "
    "OPENCODE_DISABLE_DEFAULT_PLUGINS=1 OPENCODE_DISABLE_MODELS_FETCH=1";

double time_to_prompt(const Bench& bench, const std::string& command, const std::string& prompt) {
  const Words tmux = {"tmux", "-S", "../tmux", "-f", "/dev/null"};
  std::string screen;
  const double time = milliseconds_of([&] {
    bench.run(tmux + Words{"new-session", "-d", "-x120", "-y40",
                           format("PATH={}/agents/node_modules/.bin:$PATH {} {}; sleep 60",
                                  bench.peers, kSessionVariables, command)});
    for (int looks = 0; looks < 2000 && screen.find(prompt) == std::string::npos; ++looks) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      screen = bench.run(tmux + Words{"capture-pane", "-p"});
    }
  });
  // The time in which a user would type, and the agent finishes what it writes at a start.
  std::this_thread::sleep_for(std::chrono::seconds(1));
  bench.shell("tmux -S ../tmux kill-server; $S cancel last 2>/dev/null || true");
  bench.await_release();
  if (screen.find(prompt) == std::string::npos) throw Error(command + " showed:\n" + screen);
  return time;
}

}  // namespace

void measure_sessions(Bench& bench) {
  if (bench.peers.empty()) return;
  Bench::make_files("src", bench.rounds(5'000), 4000);
  Bench::make_files("node_modules", bench.rounds(20'000), 4000);
  bench.shell(kPrepareProject);
  serve(8300, [](Fd connection, const std::string&) {
    write_all(connection.get(), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}");
  });
  for (const auto& [agent, prompt] : {std::pair("claude", "bypass permissions on"),
                                      {"codex", "GPT-5.5"},
                                      {"opencode", "Ask anything"}}) {
    const auto way = [&](const std::string& name, const std::string& command) {
      return Way{name, [&, command] { return time_to_prompt(bench, command, prompt); }};
    };
    std::vector<Way> ways = {way("bare", agent),
                             way("stockade", format("{} {}", bench.stockade, agent))};
    if (std::string_view(agent) == "opencode")
      ways.push_back(way("bare, with a new database", "XDG_DATA_HOME=$(mktemp -dp ~) opencode"));
    for (const Way& first_use : ways) first_use.once();
    const std::vector<double> times =
        Bench::compare(format("To the prompt of {}", agent), ways, bench.rounds(7), 500);
    bench.score({format("The prompt of {}", agent), "seconds more than bare",
                 (times[1] - times[0]) / 1000, 0.5});
  }
}

}  // namespace stockade::test

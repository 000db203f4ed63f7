#include "cli/agent/session_review.h"

#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "base/console.h"
#include "base/os/process.h"
#include "base/text.h"
#include "cli/invocation.h"
#include "engine/agents/agents.h"
#include "engine/audit/audit.h"
#include "engine/tasks/tasks.h"
#include "engine/workspace/diff.h"
#include "policies/network/connections.h"

namespace stockade::cli {
namespace {

constexpr size_t kMostReviewLines = 30;

// Each step that reads a task's files enters a user namespace, and so has a process of its own.
int run_review_step(const engine::Context& context, std::vector<std::string> words) {
  Process step = Process::start([&] {
    try {
      const Invocation invocation = parse_command_line(words);
      return invocation.subcommand->act(invocation, context);
    } catch (const Error& error) {
      return report_failure(error, false);
    }
  });
  return step.wait().code.value_or(store::kExitRefused);
}

// The denials have been told already.
std::string surprises_of(const engine::Context& context, const std::string& id) {
  using Kind = engine::Finding::Kind;
  const engine::AuditResult audit = engine::audit_task(context, {id});
  std::set<std::string> providers;
  for (const engine::Trail::Run& run : audit.trail.runs()) {
    for (const policies::Provider& provider :
         policies::NetworkConfig::from(run.network_config).providers)
      providers.insert(
          host_and_port(provider.endpoint().host, std::to_string(provider.endpoint().port)));
  }
  std::vector<std::string> hosts;
  std::string text;
  for (const engine::Finding* finding : audit.findings) {
    if (finding->kind == Kind::kHost && !finding->details["inbound"].flag() &&
        !providers.contains(finding->subject))
      hosts.push_back(finding->subject);
    if (finding->kind == Kind::kPrivate || audit.trail.is_exposed(*finding))
      text += format("opened    {}\n", printable(finding->subject));
  }
  for (const auto& [time, event] : audit.trail.moments()) {
    if (event.starts_with("a push to "))
      text += format("pushed    {}\n", printable(event.substr(std::string_view("a push ").size())));
  }
  if (hosts.size() > kMostReviewLines) {
    hosts[kMostReviewLines - 1] = format("and {} more", hosts.size() - kMostReviewLines + 1);
    hosts.resize(kMostReviewLines);
  }
  return (hosts.empty() ? "" : format("reached   {}\n", printable(join(hosts, ", ")))) + text;
}

std::string changes_of(const engine::Context& context, const std::string& id) {
  const std::string all = in_child([&] {
                            const engine::ChangeList list = engine::list_changes(context, {id});
                            const auto is_ignored = [](const engine::HeldGroup& group) {
                              return group.hold == engine::Hold::kIgnored;
                            };
                            const bool is_empty = list.changes.empty() && list.git.refs.empty() &&
                                                  list.git.staged.empty() &&
                                                  list.git.failures.empty() &&
                                                  std::ranges::all_of(list.held_back, is_ignored);
                            return Value(is_empty ? "" : summary_of(list));
                          }).text();
  const std::vector<std::string_view> lines = split(all, '\n');
  const std::string worktrees = all.find(".git/worktrees/") == std::string::npos
                                    ? ""
                                    : format(
                                          "It made a git worktree. Take what is not committed "
                                          "there with stockade cp {}:PATH\n",
                                          id);
  if (lines.size() <= kMostReviewLines) return all + worktrees;
  // Commits, refs and what is held back come last.
  constexpr size_t kHalf = kMostReviewLines / 2;
  return format("{}\n... and {} more lines: stockade diff {}\n{}\n{}",
                join(std::span(lines).first(kHalf), "\n"), lines.size() - kMostReviewLines, id,
                join(std::span(lines).last(kHalf), "\n"), worktrees);
}

// Keys that were typed for the agent are no answer. Returns "k" at the end of the input.
std::string ask_at_terminal(std::string_view question) {
  tcflush(STDIN_FILENO, TCIFLUSH);
  print(question);
  std::array<char, 256> line;
  const ssize_t size = read(STDIN_FILENO, line.data(), line.size());
  if (size <= 0) print("\n");
  return size <= 0 ? "k" : lower_case(trim({line.data(), static_cast<size_t>(size)}));
}

}  // namespace

void review_session(const engine::Context& context, const store::Result& result) {
  const std::string& id = result.id;
  const std::string changes = changes_of(context, id);
  print(format("\ntask      {}\ncost      {}, for {} tokens\n{}{}", id,
               store::cost_text(result.usage, 2), result.usage.tokens, surprises_of(context, id),
               changes.empty() ? "Nothing is left to apply.\n" : "\n" + changes));
  while (!changes.empty()) {
    const std::string answer =
        ask_at_terminal("\n[a]pply, see the [d]iff, [k]eep, or [x] discard? [k] ");
    const engine::Tasks tasks(context);
    if (tasks.state_of(tasks.find(id)).ended != result.ended) {
      print(
          format("The task has run again since, so nothing was done. See stockade diff {}\n", id));
      return;
    }
    if (is_among(answer, "d diff")) run_review_step(context, {"diff", "--patch", id});
    if (is_among(answer, "a apply")) {
      if (run_review_step(context, {"apply", id}) == 0) {
        print("To take it back: stockade undo\n");
        break;
      }
      print(format("For other options, keep it, and use stockade apply {}\n", id));
    }
    if (is_among(answer, "x discard") &&
        is_among(ask_at_terminal("Discard its changes and its conversation? [y/N] "), "y yes") &&
        run_review_step(context, {"rm", "--quiet", id}) == 0)
      return;
    if (answer.empty() || is_among(answer, "k keep")) {
      print(format("To apply it later: stockade apply {}\n", id));
      break;
    }
  }
  print(format("To go on: stockade {} --continue\n",
               printable(result.labels.at(engine::kAgentLabel))));
}

}  // namespace stockade::cli

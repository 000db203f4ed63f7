#include "engine/audit/learn/learn.h"

#include <sys/file.h>

#include <algorithm>

#include "base/os/links.h"
#include "base/text.h"
#include "engine/audit/finding_text.h"
#include "engine/audit/learn/draft.h"
#include "engine/rootless_store.h"
#include "engine/tasks/tasks.h"
#include "policies/document.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;

constexpr size_t kMostSuggestions = 40;

policies::Limits wider(policies::Limits one, const policies::Limits& other) {
  const auto widen = [&](auto... fields) {
    ((one.*fields =
          one.*fields && other.*fields ? std::max(one.*fields, other.*fields) : std::nullopt),
     ...);
  };
  widen(&policies::Limits::time, &policies::Limits::cpu_time, &policies::Limits::cpus,
        &policies::Limits::memory, &policies::Limits::processes, &policies::Limits::output,
        &policies::Limits::disk, &policies::Limits::upload, &policies::Limits::tokens,
        &policies::Limits::cost);
  one.on_memory = std::max(one.on_memory, other.on_memory);
  return one;
}

// Returns the union of the tasks' policies. A relative path is made absolute if its task was
// started in another directory than `caller`'s.
policies::Policy union_of_policies(const std::deque<Trail>& trails, const Caller& caller) {
  policies::Policy all;
  for (const Trail& trail : trails) {
    policies::Policy policy;
    policies::merge_document(policy, trail.definition().policy, "the task's policy");
    policies::FilePolicy& files = policy.files;
    for (auto* grants : {&files.read, &files.read_if_present, &files.write, &files.copy}) {
      for (policies::PathGrant grant : std::exchange(*grants, {})) {
        if (trail.definition().caller.directory != caller.directory)
          grant.path = trail.definition().caller.expand(grant.path);
        grants->insert(grant);
      }
    }
    // Of two modes, the one in which the workspace can be written serves both.
    const policies::WorkspaceMode mode =
        &trail == &trails.front() ? files.mode : std::min(all.files.mode, files.mode);
    const policies::Limits limits =
        &trail == &trails.front() ? policy.limits : wider(all.limits, policy.limits);
    policies::merge_document(all, policies::canonical_document(policy), "the task's policy");
    all.files.mode = mode;
    all.limits = limits;
  }
  return all;
}

// A task chose these names. They are made printable, so that none can break out of its TOML
// comment.
std::vector<std::string> suggestions_of(const PolicyDraft& draft) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& line) {
    if (std::ranges::count(lines, line) == 0 && lines.size() <= kMostSuggestions)
      lines.push_back(line);
  };
  for (const Finding* denial : draft.findings(Kind::kDenied)) {
    const Value& details = denial->details;
    const std::string& cure = details["cure"].text();
    if (!details["routine"].flag())
      add(printable(format("{} {}: {}{}", details["kind"].text(), denial->subject,
                           details["rule"].text(), cure.empty() ? "" : format(" ({})", cure))));
  }
  const AsCaller as_caller(draft.caller);
  for (const Finding* failure : draft.findings(Kind::kFailed)) {
    const std::string& path = failure->subject;
    if (!path.starts_with("/proc") && !path.starts_with("/sys") && !real_path(path).empty())
      add(printable(format("path {}: {}, though the host has it (--read {})", path,
                           failure->details["error"].text(), shell_quoted(path))));
  }
  if (lines.size() > kMostSuggestions) lines.back() = "and more, which stockade audit lists";
  return lines;
}

std::string as_text(const PolicyDraft& draft, const std::vector<std::string>& suggestions) {
  std::string text =
      "# The least that these runs needed. Review it: what they reached, the tasks chose.\n";
  for (const Trail& trail : draft.trails)
    text +=
        format("#   {}: {}\n", trail.result().id, printable(trail.result().command.substr(0, 200)));
  const auto add_key = [&](const std::string& section, const Value::Member& member) {
    const auto reason = draft.reasons.find(section + member.key);
    if (reason != draft.reasons.end()) text += format("# {}\n", reason->second);
    text += format("{} = {}\n", member.key, policies::to_toml(member.value));
  };
  const Value document = policies::canonical_document(draft.policy);
  for (const Value::Member& member : document.members()) {
    if (!member.value.is<Object>()) {
      add_key("", member);
      continue;
    }
    text += format("\n[{}]\n", member.key);
    for (const Value::Member& inner : member.value.members()) add_key(member.key + ".", inner);
  }
  if (!suggestions.empty()) text += "\n# These were refused, and are not granted above:\n";
  for (const std::string& line : suggestions) text += format("#   {}\n", line);
  return text;
}

}  // namespace

std::vector<const Finding*> PolicyDraft::findings(Finding::Kind kind) const {
  std::vector<const Finding*> all;
  for (const Trail& trail : trails) {
    for (const Finding& finding : trail.findings()) {
      if (finding.kind == kind) all.push_back(&finding);
    }
  }
  return all;
}

Value LearnResult::to_value() const {
  return Object{{"policy", policies::canonical_document(policy)},
                {"digest", policies::policy_digest(policy)},
                {"suggestions", Value::list(suggestions)},
                {"text", text}};
}

LearnResult learn_policy(const Context& context, const TaskSelection& selection) {
  std::deque<Trail> trails;
  for (const auto& [store, part] : split_by_store(context, selection)) {
    const Tasks tasks(store);
    for (const std::string& id : tasks.select(part, Intent::kRead)) {
      const store::TaskRecord record = tasks.find(id);
      const Fd held = tasks.hold_ended(record, LOCK_SH);
      const Trail& trail = trails.emplace_back(record);
      if (!trail.runs().back().has_run)
        throw Error(format("{} never ran", id), "name a task, not a checkpoint");
      if (!trail.losses().empty())
        context.notify(
            {.text = format("warning: the audit of task {} is {}", id, completeness_of(trail)),
             .show = Notice::Show::kUnlessQuiet});
    }
  }
  if (trails.empty()) throw Error("no task has those labels", "see stockade ps -a");
  const Caller& caller = trails.front().definition().caller;
  PolicyDraft draft{trails, caller, union_of_policies(trails, caller),
                    context.home.state + "/volumes"};
  for (const char* key : {"process.allow_syscalls", "process.nested", "process.sudo",
                          "process.user", "files.programs"})
    draft.reasons[key] = "As given: the audit cannot tell whether it was needed.";
  narrow_files(draft);
  narrow_network(draft);
  narrow_limits(draft);
  const std::vector<std::string> suggestions = suggestions_of(draft);
  return {draft.policy, suggestions, as_text(draft, suggestions)};
}

}  // namespace stockade::engine

#include "engine/harnesses/drafts.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <climits>
#include <set>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/registry.h"
#include "engine/run/harness_plan.h"

namespace stockade::engine {
namespace {

constexpr int kDraftFormat = 1;

// The lock keeps two edits from both passing the check of a draft's version.
Fd lock_drafts(const Context& context) {
  Fd drafts = context.local_store().access().open_at(
      context.local_store().directory("drafts").get(), ".", O_RDONLY);
  lock_or_give_up(drafts.get(), LOCK_EX, "another edit of a draft", {});
  return drafts;
}

std::optional<Draft> read_draft(const Context& context, const Fd& drafts, const std::string& name) {
  policies::check_name(name);
  const std::optional<std::string> text =
      context.local_store().access().read_if_present(drafts.get(), name);
  if (!text) return std::nullopt;
  const Value stored = parse_json(*text, name);
  return Draft{stored["name"].text(), stored["version"].integer(), stored["by"].text(),
               stored["files"].members(), stored["executable"].texts()};
}

void check_draft_version(int64_t version, int64_t expected) {
  if (version != expected)
    throw Error(ErrorKind::kConflict,
                format("the draft is at version {}, not {}", version, expected), "read it again");
}

bool has_revision_by_another(const Context& context, const Draft& draft) {
  return std::ranges::any_of(Registry(context).revisions(), [&](const Value& revision) {
    return revision["name"].text() == draft.name && revision["by"].text() != draft.by;
  });
}

}  // namespace

Folder Draft::folder() const {
  Folder made;
  const std::set<std::string> programs(executable.begin(), executable.end());
  for (const auto& [path, text] : files) {
    const bool is_plain = !path.empty() && "/" + path == normal_path("/" + path) &&
                          printable(path) == path && path.size() <= NAME_MAX;
    if (!is_plain || made.files.size() == Folder::kMostFiles)
      throw Error(format("\"{}\" is no path within a folder, or one too many", path),
                  "write it as checks/a.py");
    made.files[path] = {text.text(), programs.contains(path)};
  }
  for (const auto& [path, file] : made.files) {
    for (std::string above = parent_path(path); !above.empty(); above = parent_path(above)) {
      if (made.files.contains(above))
        throw Error(format("{} is both a file and a directory", above), "rename one");
    }
  }
  return made;
}

Value Draft::to_value() const {
  return Object{{"format", kDraftFormat}, {"name", name},
                {"version", version},     {"by", by},
                {"files", files},         {"executable", Value::list(executable)}};
}

std::vector<Draft> list_drafts(const Context& context) {
  const Fd drafts = lock_drafts(context);
  std::vector<Draft> all;
  for (const std::string& name : context.local_store().access().list_directory(drafts.get())) {
    if (auto draft = name.starts_with('.') ? std::nullopt : read_draft(context, drafts, name))
      all.push_back(std::move(*draft));
  }
  return all;
}

std::optional<Draft> find_draft(const Context& context, const std::string& name) {
  return read_draft(context, lock_drafts(context), name);
}

Draft write_draft(const Context& context, const WriteDraftRequest& request) {
  Draft draft = request.draft;
  const Fd drafts = lock_drafts(context);
  const std::optional<Draft> old = read_draft(context, drafts, draft.name);
  const bool is_anothers = old ? old->by != draft.by : has_revision_by_another(context, draft);
  if (is_anothers && !request.may_take_any_name)
    throw Error(ErrorKind::kForbidden, format("the name {} is another's", draft.name),
                "choose another");
  check_draft_version(old ? old->version : 0, draft.version);
  draft.folder();  // Throws if a path is wrong.
  ++draft.version;
  context.local_store().access().replace_file_durably(drafts.get(), draft.name,
                                                      to_json(draft.to_value()));
  return draft;
}

policies::Harness save_draft(const Context& context, const Draft& draft, int64_t expected_version) {
  check_draft_version(draft.version, expected_version);
  policies::Harness harness = policies::Harness::from(draft.folder(), draft.name);
  if (harness.agent["name"].text() != draft.name)
    throw Error("agent.toml has another name than its draft", "make them the same");
  policies::Policy policy = harness.policy;
  check_harness_can_run(context, policies::Config::load(context.home.config, *context.broker),
                        harness, policy, false);
  Registry(context).save(harness, draft.by);
  return harness;
}

}  // namespace stockade::engine

#include "engine/workspace/review.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/git_settings.h"
#include "engine/git/ignore_rules.h"
#include "engine/workspace/held_content.h"
#include "engine/workspace/protection.h"
#include "policies/document.h"
#include "store/files/git_head.h"
#include "store/files/task_stacks.h"

namespace stockade::engine {
namespace {

// Decides which paths of a workspace git ignores, by the ignore files as the task left them.
class IgnoredPaths {
 public:
  explicit IgnoredPaths(const Review& review)
      : review_(review), workspace_(review.definition().workspace_source) {
    const Caller& caller = review.definition().caller;
    std::string users_file = join_path(caller.home, ".config/git/ignore");
    if (!review.definition().has_image_folder())
      users_file = GitSettings(review.git(), workspace_).ignore_file().value_or(users_file);
    const AsCaller as_caller(caller);
    // The workspace may be a part of a repository.
    top_ = workspace_;
    while (top_ != "/" && !review.definition().has_image_folder() &&
           store::find_git_directories(top_).own.empty())
      top_ = parent_path(top_);
    // A folder of an image is in the state directory, where the caller may not be able to look.
    const std::string common =
        real_path(top_).empty() ? "" : store::find_git_directories(top_).common;
    if (common.empty()) top_ = workspace_;
    outermost_ = IgnoreRules(
        store::read_small_file(real_path(users_file)) + "\n" +
        (common.empty() ? "" : store::read_small_file(join_path(common, "info/exclude"))));
  }

  bool covers(const std::string& relative, bool is_directory) {
    const std::string path = join_path(workspace_, relative);
    for (std::string directory = parent_path(path);; directory = parent_path(directory)) {
      auto rules = rules_.find(directory);
      if (rules == rules_.end())
        rules = rules_.emplace(directory, review_.read_as_left(join_path(directory, ".gitignore")))
                    .first;
      const std::string rest = path_within(path, directory).value();
      if (const std::optional<bool> verdict = rules->second.ignores(rest, is_directory))
        return *verdict;
      if (directory == top_) return outermost_.ignores(rest, is_directory).value_or(false);
    }
  }

 private:
  const Review& review_;
  std::string workspace_;
  std::string top_;
  IgnoreRules outermost_;
  std::map<std::string, IgnoreRules> rules_;
};

// Finds the topmost directory or file on a path that passes a test, or "" if none does. Each
// directory is tested once.
class TopmostMatch {
 public:
  explicit TopmostMatch(std::function<bool(const std::string&, bool)> test)
      : test_(std::move(test)) {}

  std::string of(const std::string& path, bool is_directory) {
    if (path.empty()) return {};
    if (const auto known = directories_.find(path); is_directory && known != directories_.end())
      return known->second;
    std::string found = of(parent_path(path), true);
    if (found.empty() && test_(path, is_directory)) found = path;
    if (is_directory) directories_[path] = found;
    return found;
  }

 private:
  std::function<bool(const std::string&, bool)> test_;
  std::map<std::string, std::string> directories_;
};

policies::FilePolicy file_policy_of(const store::Definition& definition) {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  return policy.files;
}

// Returns files.protect, with each absolute pattern made relative to the workspace.
std::set<std::string> protect_patterns(const policies::FilePolicy& files,
                                       const store::Definition& definition) {
  std::set<std::string> patterns;
  for (const std::string& pattern : files.protect) {
    const bool is_absolute = pattern.starts_with('/') || pattern.starts_with('~');
    patterns.insert(
        is_absolute ? path_within(definition.caller.expand(pattern), definition.workspace_source)
                          .value_or(pattern)
                    : pattern);
  }
  return patterns;
}

}  // namespace

std::string_view hold_name(Hold hold) {
  return std::array{"", "kept", "ignored", "protected", "hidden", "oversized"}.at(
      static_cast<size_t>(hold));
}

std::string digest_if_readable(const store::View& host, const std::optional<store::Node>& node) {
  try {
    return store::Content::of(host, node).digest;
  } catch (const Error& error) {
    if (error.code() != EACCES) throw;
    return {};
  }
}

Error tampering_error(const Review::Item& item) {
  return Error(format("{} is no longer what the task left", item.path), "see stockade verify");
}

Review::Review(const Context& context, const store::TaskRecord& record, const Selection& selection)
    : context_(context),
      locked_(Tasks(context).lock_layers(record)),
      definition_(record.definition()),
      selection_(selection),
      files_(file_policy_of(definition_)),
      git_(definition_.caller, files_) {
  const Broker& broker = *context.broker;
  broker.unlock_task_files();
  const int layers = locked_.layers.get();
  for (const store::CopiedRoot& root : definition_.roots) {
    views_.push_back(store::view_of(record, layers, root.layer, root.hidden));
    bases_.push_back(store::base_view_of(record, definition_, root.layer));
  }
  for (store::Change& change :
       locked_.is_live ? store::list_changes(record, layers) : record.changes()) {
    const store::CopiedRoot& root = definition_.roots.at(change.root);
    std::string path = join_path(
        root.is_repository ? ".git"
                           : path_within(root.source, definition_.workspace_source).value(),
        change.path);
    items_.push_back({std::move(change), std::move(path)});
  }
  if (!items_.empty()) classify();
  find_named_paths();
  choose();
  choose_backups();
  keep_sources_of_held_content();
}

void Review::classify() {
  std::set<std::string> changed;
  for (const Item& item : items_) changed.insert(item.path);
  const std::set<std::string> patterns = protect_patterns(files_, definition_);
  Protection protection(definition_.workspace_source, patterns, changed,
                        definition_.has_image_folder() ? nullptr : &git_, *context_.broker);
  IgnoredPaths ignores(*this);
  TopmostMatch protected_top([&](const std::string& path, bool is_directory) {
    return protection.covers(path, is_directory);
  });
  TopmostMatch ignored_top([&](const std::string& path, bool is_directory) {
    return Protection::repository_of_data(path).empty() && ignores.covers(path, is_directory);
  });
  for (Item& item : items_) {
    const store::Change& change = item.change;
    const bool is_directory =
        (change.wanted.exists() ? change.wanted : change.found).is_directory();
    const std::string repository = Protection::repository_of_data(item.path);
    std::string protected_under = protected_top.of(item.path, is_directory);
    // A link among a repository's data could lead git to write anywhere.
    if (protected_under.empty() && !repository.empty() &&
        change.wanted.type == store::Content::Type::kLink)
      protected_under = item.path;
    item.ignored_under = ignored_top.of(item.path, is_directory);
    item.is_protected = !protected_under.empty();
    item.hold = protected_under.empty() ? Hold::kNone : Hold::kProtected;
    item.group = protected_under.empty() ? repository : protected_under;
    if (change.is_hidden || change.is_oversized) {
      item.hold = change.is_hidden ? Hold::kHidden : Hold::kOversized;
      item.group = item.path;
    }
  }
  unignore_tracked_files();
}

// Git does not ignore a file that it tracks, whatever the patterns say.
void Review::unignore_tracked_files() {
  const auto may_be_tracked = [](const Item& item) {
    return !item.ignored_under.empty() && item.change.found.exists();
  };
  if (std::ranges::none_of(items_, may_be_tracked)) return;
  if (definition_.has_image_folder()) {  // The host's git must not open an image's repository.
    for (Item& item : items_) {
      if (may_be_tracked(item) && !item.path.ends_with(".pyc")) item.ignored_under.clear();
    }
    return;
  }
  const std::set<std::string> tracked = git_.tracked_files(definition_.workspace_source);
  for (Item& item : items_) {
    if (tracked.contains(item.path)) item.ignored_under.clear();
  }
}

void Review::find_named_paths() {
  for (const std::string& given : selection_.paths) {
    const std::string normal = normal_path(given);
    const std::string path =
        normal == "." ? "" : path_within(normal, definition_.workspace_source).value_or(normal);
    bool is_found = false;
    for (Item& item : items_) {
      if (path.empty() || path_within(item.path, path)) is_found = item.is_asked_for = true;
      if (item.path == path) item.is_named = true;
    }
    if (!is_found)
      throw Error(format("the task changed nothing at {}", given),
                  "name a path as stockade diff prints it");
  }
}

void Review::choose() {
  std::map<std::string, Item*> new_directories;
  for (Item& item : items_) {
    item.is_asked_for = item.is_asked_for || selection_.paths.empty();
    if (item.hold == Hold::kProtected && selection_.with_protected) {
      item.hold = Hold::kNone;
      item.group.clear();
    }
    // A protected path is reported as protected, unless it lies inside an ignored directory.
    const bool is_flagged =
        item.hold != Hold::kNone && item.group.size() <= item.ignored_under.size();
    if (!item.ignored_under.empty() && !selection_.with_ignored && item.hold < Hold::kHidden &&
        !is_flagged) {
      item.hold = Hold::kIgnored;
      item.group = item.ignored_under;
    }
    const bool is_new_directory =
        item.change.wanted.is_directory() && !item.change.found.is_directory();
    if (is_new_directory) new_directories[item.path] = &item;
    item.is_chosen = item.is_asked_for && item.hold == Hold::kNone &&
                     !(is_new_directory && item.change.is_implied);
    for (std::string above = parent_path(item.path);
         item.is_chosen && item.change.wanted.exists() && new_directories.contains(above);
         above = parent_path(above)) {
      new_directories.at(above)->is_chosen = true;
    }
  }
}

// Chooses the ignored backups that hold the only other copy of an overwritten file, with their new
// directories.
void Review::choose_backups() {
  std::set<std::string> needed;
  for (const size_t index : find_ignored_backups(*this)) {
    for (std::string path = items_[index].path; !path.empty(); path = parent_path(path))
      needed.insert(path);
  }
  for (Item& item : items_) {
    if (!needed.contains(item.path) || item.change.found.exists() || item.is_chosen) continue;
    item.hold = Hold::kNone;
    item.group.clear();
    item.is_chosen = item.is_asked_for = true;
  }
}

// Holds back the deletions that could lose content. While such a file stays, nothing can be put
// beneath its name or in place of a directory above it, so those changes are held back too.
void Review::keep_sources_of_held_content() {
  std::map<std::string, std::string> kept;  // Maps each kept path to the holder of its content.
  std::map<std::string, std::string> holding_kept;
  for (const auto& [index, holder] : find_deletions_of_held_content(*this)) {
    kept[items_[index].path] = holder;
    for (std::string above = parent_path(items_[index].path); !above.empty();
         above = parent_path(above))
      holding_kept[above] = holder;
  }
  if (kept.empty()) return;
  for (Item& item : items_) {
    const store::Content& wanted = item.change.wanted;
    std::string top = item.path;
    if (wanted.exists() && !wanted.is_directory() && holding_kept.contains(top))
      kept[top] = holding_kept[top];
    while (wanted.exists() && !top.empty() && !kept.contains(top)) top = parent_path(top);
    if (item.hold != Hold::kNone || !kept.contains(top)) continue;
    item.hold = Hold::kKept;
    item.group = top;
    item.held_in = kept[top];
    item.is_chosen = false;
  }
}

std::vector<HeldGroup> Review::held_back() const {
  std::map<std::pair<std::string, Hold>, HeldGroup> found;
  for (const Item& item : items_) {
    if (item.is_asked_for && item.hold != Hold::kNone && !item.change.is_implied) {
      const std::string& path = item.hold == Hold::kProtected ? item.path : item.group;
      ++found.try_emplace({path, item.hold}, HeldGroup{path, item.hold, 0, item.held_in})
            .first->second.count;
    }
  }
  std::vector<HeldGroup> groups;
  groups.reserve(found.size());
  for (auto& [key, group] : found) groups.push_back(std::move(group));
  return groups;
}

bool Review::leaves_nothing() const {
  return std::ranges::all_of(
      items_, [](const Item& item) { return item.is_chosen || item.change.is_implied; });
}

const store::View& Review::host_view(const store::Change& change) const {
  if (const auto open = host_views_.find(change.root); open != host_views_.end())
    return open->second;
  const store::CopiedRoot& root = definition_.roots.at(change.root);
  return host_views_.emplace(change.root, store::host_view_of(definition_, root, *context_.broker))
      .first->second;
}

std::string Review::host_path_of(const store::Change& change) const {
  return join_path(definition_.roots.at(change.root).source, change.path);
}

store::Node Review::content_of(const Item& item) const {
  std::optional<store::Node> node = view(item.change).find(item.change.path);
  if (node && store::Content::type_of(node->status.st_mode) == item.change.wanted.type)
    return std::move(*node);
  throw tampering_error(item);
}

std::string Review::read_as_left(const std::string& host_path) const {
  for (size_t index = views_.size(); index-- > 0;) {
    const std::optional<std::string> rest = path_within(host_path, definition_.roots[index].source);
    if (!rest) continue;
    const std::optional<store::Node> node = views_[index].find(*rest);
    const bool is_readable =
        node && node->is_file() && node->status.st_size <= static_cast<off_t>(kDefaultReadLimit);
    return is_readable ? read_all(views_[index].open_file(*node).get()) : "";
  }
  const AsCaller as_caller(definition_.caller);
  return store::read_small_file(host_path);
}

}  // namespace stockade::engine

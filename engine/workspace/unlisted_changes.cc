#include "engine/workspace/unlisted_changes.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/path.h"
#include "engine/workspace/protection.h"
#include "store/files/baseline.h"

namespace stockade::engine {
namespace {

// Adds items to a review's, and keeps each directory before its contents.
class ItemAdder {
 public:
  ItemAdder(const Review& review, std::vector<Review::Item>& items)
      : review_(review), items_(items), first_added_(items.size()) {
    for (size_t index = 0; index < items.size(); ++index)
      listed_[{items[index].change.root, items[index].change.path}] = index;
  }

  Review::Item* find(size_t root, const std::string& path) {
    const auto item = listed_.find({root, path});
    return item == listed_.end() ? nullptr : &items_[item->second];
  }

  // Adds a change from `on_host` to what the task has at the path, unless the two are the same.
  void add(size_t root, const std::string& path, const store::Content& on_host) {
    store::Change change{.root = root, .path = path, .found = {on_host.type, on_host.mode}};
    const std::optional<store::Node> node = review_.view(change).find(path);
    change.wanted = store::Content::of(review_.view(change), node);
    if (change.wanted == on_host || change.wanted.type == store::Content::Type::kSpecial) return;
    if (node && node->is_file()) change.size = node->status.st_size;
    listed_[{root, path}] = items_.size();
    items_.push_back({.change = change,
                      .path = review_.path_of(change),
                      .replaces = on_host,
                      .has_other_base = true});
  }

  void finish() {
    if (items_.size() == first_added_) return;
    for (size_t index = first_added_; index < items_.size(); ++index) {
      store::Change& change = items_[index].change;
      const auto next = listed_.lower_bound({change.root, change.path + "/"});
      change.is_implied = change.wanted.exists() != change.found.exists() &&
                          next != listed_.end() && next->first.first == change.root &&
                          next->first.second.starts_with(change.path + "/");
    }
    std::ranges::stable_sort(items_, store::comes_before, &Review::Item::change);
  }

 private:
  const Review& review_;
  std::vector<Review::Item>& items_;
  size_t first_added_;
  std::map<std::pair<size_t, std::string>, size_t> listed_;
};

bool host_has(const store::View& host, const std::string& path, const store::Content& content) try {
  return store::Content::of(host, host.find(path)) == content;
} catch (const Error& error) {
  if (error.code() != EACCES) throw;
  return false;
}

// Git makes the other files there anew, and warns of a second bitmap.
bool holds_objects(const std::string& folder, const std::string& name) {
  if (folder != "pack") return from_hex(folder + name).has_value();
  return name.starts_with("pack-") &&
         (name.ends_with(".pack") || name.ends_with(".idx") || name.ends_with(".promisor"));
}

// Git touches an object that it would have written, which copies it up. So if the task changed only
// the index, only its own layers can have an object that it needs.
void add_lost_objects(const Review& review, size_t root, const std::string& objects,
                      bool is_only_index, ItemAdder& adder) {
  const store::View& task = review.view({.root = root});
  const store::View& host = review.host_view({.root = root});
  const auto names_in = [&](const std::optional<store::Node>& node) {
    if (!node || !node->is_directory()) return std::set<std::string>();
    return is_only_index ? task.own_names(*node) : task.names(*node);
  };
  const std::optional<store::Node> top = task.find(objects);
  if (const std::optional<store::Node> theirs = host.find(objects);
      !theirs || !theirs->is_directory())
    return;
  for (const std::string& folder : names_in(top)) {
    const std::string directory = join_path(objects, folder);
    const std::optional<store::Node> ours = task.child(*top, folder);
    const std::optional<store::Node> theirs = host.find(directory);
    if (theirs && !theirs->is_directory()) continue;
    const std::set<std::string> present = theirs ? host.names(*theirs) : std::set<std::string>();
    for (const std::string& name : names_in(ours)) {
      const std::string path = join_path(directory, name);
      if (present.contains(name) || !holds_objects(folder, name) || !task.child(*ours, name))
        continue;
      if (!theirs && !adder.find(root, directory)) adder.add(root, directory, {});
      if (!adder.find(root, path)) adder.add(root, path, {});
    }
  }
}

}  // namespace

std::optional<store::TaskRecord> task_of_checkpoints(const Context& context,
                                                     const store::TaskRecord& record) {
  const store::Store store = context.store();
  std::optional<store::TaskRecord> task = store.open_task(record.id());
  while (task && task->is_whole()) {
    const store::Result result = task->result();
    if (result.status != store::Status::kCheckpoint) return task;
    task = store.open_task(result.parent);
  }
  return std::nullopt;
}

void follow_applied_checkpoints(const Review& review, const store::TaskRecord& record,
                                std::vector<Review::Item>& items) {
  const std::optional<store::TaskRecord> task = task_of_checkpoints(review.context(), record);
  if (!task) return;
  const store::Baseline applied(task->fd(), task->access());
  if (applied.entries().empty()) return;
  const std::vector<store::CopiedRoot>& roots = review.definition().roots;
  ItemAdder adder(review, items);
  for (const auto& [host_path, entry] : applied.entries()) {
    if (!entry.applied || !store::root_holding(review.definition(), host_path)) continue;
    const store::Change place = review.change_at(host_path);
    const size_t root = place.root;
    const std::string& path = place.path;
    if (is_hidden(roots[root].hidden, path) || roots[root].mount_points.contains(path)) continue;
    Review::Item* listed = adder.find(root, path);
    const store::View& host = review.host_view(place);
    const bool is_as_applied = host_has(host, path, *entry.applied);
    const bool is_backed_out = entry.merged_into && host_has(host, path, *entry.merged_into);
    const bool is_git_data = !Protection::repository_of_data(review.path_of(place)).empty();
    if (listed) {
      if (is_as_applied) listed->replaces = entry.applied;
      listed->has_other_base = !is_backed_out;
      listed->was_applied_by_checkpoint = listed->change.wanted == entry.applied;
      listed->merged_into = entry.merged_into;
    } else if (is_git_data) {
      // The host's later commits may need the objects.
      if (is_as_applied && path.find("objects/") == std::string::npos)
        adder.add(root, path, *entry.applied);
    } else if (is_as_applied || (!is_backed_out && !entry.applied->is_directory())) {
      adder.add(root, path, *entry.applied);
    }
  }
  adder.finish();
}

void add_lost_git_objects(const Review& review, std::vector<Review::Item>& items) {
  std::map<std::pair<size_t, std::string>, bool> is_only_index;  // By root and repository.
  for (const Review::Item& item : items) {
    const store::Change& change = item.change;
    const bool is_repository = review.definition().roots.at(change.root).is_repository;
    const std::string repository = is_repository ? "" : Protection::repository_of_data(change.path);
    if (!is_repository && repository.empty()) continue;
    bool& only = is_only_index.try_emplace({change.root, repository}, true).first->second;
    if (base_name(change.path) != "index") only = false;
  }
  if (is_only_index.empty()) return;
  ItemAdder adder(review, items);
  for (const auto& [place, only] : is_only_index)
    add_lost_objects(review, place.first, join_path(place.second, "objects"), only, adder);
  adder.finish();
}

}  // namespace stockade::engine

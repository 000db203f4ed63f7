#include "supervisor/audit/watch_table.h"

#include <climits>

#include "base/path.h"
#include "supervisor/audit/directory_reader.h"

namespace stockade::supervisor {

uint32_t WatchTable::Directory::event_mask(bool events_name_processes) const {
  if (!tree->area.is_writable) return IN_OPEN;
  // Only IN_MODIFY reports a file that is truncated without being opened for writing.
  const bool may_hold_old_files = (tree->area.is_granted || tree->area.upper >= 0) && !is_new;
  const bool wants_modifications =
      events_name_processes || (may_hold_old_files && modifications_ignored_since == 0);
  return DirectoryEvents::kNameChanges | (wants_modifications ? IN_MODIFY : 0) |
         (tree->scope == WatchScope::kChangesAndOpens ? IN_OPEN | IN_CLOSE : 0);
}

const WatchTable::Directory* WatchTable::find(Id id) const {
  const auto found = directories_.find(id);
  return found == directories_.end() ? nullptr : &found->second;
}

WatchTable::Id WatchTable::owner_of(int watch) const {
  const auto owner = by_watch_.find(watch);
  return owner == by_watch_.end() ? 0 : owner->second;
}

std::optional<std::string> WatchTable::path_of(Id id) const {
  std::string path;
  for (const Directory* at = find(id); at; at = find(at->parent)) {
    if (at->parent == 0) return path;
    path = join_path(at->name, path);
    if (path.size() <= PATH_MAX) continue;
    log_.record_loss("a file's path was too long to be had");
    break;
  }
  return std::nullopt;
}

Fd WatchTable::open(Id id, int flags) const {
  const std::optional<std::string> path = path_of(id);
  return path ? open_directory(directories_.at(id).tree->top.get(), *path, flags) : Fd();
}

bool WatchTable::is_attached(Id id) const {
  for (const Directory* at = find(id); at; at = find(id)) {
    if (at->parent == 0) return true;
    const Directory* parent = find(at->parent);
    if (!parent) break;
    const auto entry = parent->children.find(at->name);
    if (entry == parent->children.end() || entry->second != id) break;
    id = at->parent;
  }
  return false;
}

bool WatchTable::is_at_or_beneath(Id id, Id ancestor) const {
  for (; contains(id); id = directories_.at(id).parent) {
    if (id == ancestor) return true;
  }
  return false;
}

WatchTable::Id WatchTable::add_top(WatchedTree& tree) {
  directories_[next_id_] = {.tree = &tree};
  return next_id_++;
}

WatchTable::Id WatchTable::find_or_add_child(Id parent, const std::string& name,
                                             const Actor& creator) {
  Directory& above = at(parent);
  const auto [entry, is_new] = above.children.try_emplace(name, next_id_);
  if (is_new)
    directories_[next_id_++] = {
        .tree = above.tree, .parent = parent, .name = name, .creator = {creator.kind}};
  return entry->second;
}

// It does not recurse, since a deep tree would overflow the stack.
void WatchTable::unwatch(Id id) {
  for (std::vector<Id> left = {id}; !left.empty();) {
    const Id next = left.back();
    left.pop_back();
    Directory& directory = at(next);
    for (int* watch : {&directory.watch, &directory.upper_watch}) {
      if (owner_of(*watch) == next) {
        events_.remove(*watch);
        by_watch_.erase(*watch);
      }
      *watch = -1;
    }
    for (const auto& [name, child] : std::exchange(directory.children, {})) left.push_back(child);
    if (next != id) directories_.erase(next);
  }
}

void WatchTable::remove(Id id) {
  if (!contains(id)) return;
  unwatch(id);
  if (const Directory& directory = at(id); contains(directory.parent)) {
    std::map<std::string, Id>& siblings = at(directory.parent).children;
    const auto entry = siblings.find(directory.name);
    if (entry != siblings.end() && entry->second == id) siblings.erase(entry);
  }
  directories_.erase(id);
}

}  // namespace stockade::supervisor

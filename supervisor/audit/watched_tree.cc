#include "supervisor/audit/watched_tree.h"

#include "base/os/tree.h"
#include "base/path.h"
#include "supervisor/audit/overlay_layers.h"

namespace stockade::supervisor {

FileEvent WatchedTree::event_at(const std::string& file, store::use::Bits bits,
                                const Actor& actor) const {
  const bool is_unknown = hides_actors && actor.kind == Actor::Kind::kTask;
  return {join_path(path, file), bits, is_unknown ? Actor{Actor::Kind::kUnknown} : actor};
}

void WatchedTree::remember_if_link(const std::string& file, const Actor& actor, AuditLog& log) {
  constexpr size_t kMostLinks = 200'000;
  if (!area.is_granted || actor.kind == Actor::Kind::kExternal) return;
  struct stat status{};
  const int base = area.upper >= 0 ? area.upper : top.get();
  if (fstatat(base, file.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode) ||
      status.st_nlink < 2)
    return;
  if (new_links.size() == kMostLinks)
    return log.record_loss("the task made more hard links than the audit has room for");
  linkers.try_emplace(status.st_ino, actor);
  new_links.insert(file);
}

void WatchedTree::find_link_originals(std::vector<FileEvent>& events) const {
  // A hard link that was made and removed again leaves only an unchanged copy-up of its original.
  if (area.is_granted && area.upper >= 0) {
    overlay::for_each_unchanged_copy(area, watched_since, [&](const std::string& file) {
      events.push_back(event_at(file, store::use::kRead, {}));
    });
  }
  if (linkers.empty()) return;
  walk_tree(area.upper >= 0 ? area.upper : top.get(), [&](const Entry& entry) {
    const auto linker = linkers.find(entry.status.st_ino);
    if (linker != linkers.end() && S_ISREG(entry.status.st_mode) && !new_links.contains(entry.path))
      events.push_back(event_at(entry.path, store::use::kRead, linker->second));
  });
}

}  // namespace stockade::supervisor

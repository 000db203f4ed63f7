#include "engine/workspace/host_changes.h"

#include "base/os/tree.h"
#include "base/path.h"
#include "engine/workspace/workspace_writer.h"

namespace stockade::engine {
namespace {

class HostWalker {
 public:
  using Entry = std::optional<store::Node>;

  HostWalker(const ChangeSet& changes, size_t root, IgnoredPaths ignored)
      : changes_(changes),
        index_(root),
        root_(changes.definition().roots.at(root)),
        base_(changes.base_view({.root = root})),
        host_(changes.host_view({.root = root})),
        ignored_(std::move(ignored)) {}

  std::set<std::string> run() {
    walk(base_.root(), host_.root(), "", 0);
    return std::move(found_);
  }

 private:
  static bool is_directory(const Entry& entry) { return entry && entry->is_directory(); }
  static bool is_leaf(const Entry& entry) {
    return entry && (entry->is_file() || entry->is_link());
  }

  void walk(const Entry& base, const Entry& host, const std::string& directory, int depth) try {
    std::set<std::string> names;
    if (is_directory(host)) names = host_.names(*host);
    if (is_directory(base)) names.merge(base_.names(*base));
    for (const std::string& name : names) {
      const std::string path = join_path(directory, name);
      if (name == ".git" || name.starts_with(kStagingPrefix) || is_hidden(root_.hidden, path) ||
          root_.mount_points.contains(path))
        continue;
      const Entry before = is_directory(base) ? base_.child(*base, name) : std::nullopt;
      const Entry now = is_directory(host) ? host_.child(*host, name) : std::nullopt;
      const bool has_directory = is_directory(before) || is_directory(now);
      if ((!has_directory && is_leaf(before) == is_leaf(now)) ||
          ignored_.covers(changes_.path_of({.root = index_, .path = path}), has_directory))
        continue;
      if (is_leaf(before) != is_leaf(now)) found_.insert(path);
      if (has_directory && depth < kMaxTreeDepth) walk(before, now, path, depth + 1);
    }
  } catch (const Error& error) {
    if (error.code() != EACCES) throw;
  }

  const ChangeSet& changes_;
  size_t index_;
  const store::CopiedRoot& root_;
  const store::View& base_;
  const store::View& host_;
  IgnoredPaths ignored_;
  std::set<std::string> found_;
};

}  // namespace

std::set<std::string> added_or_removed_on_host(const ChangeSet& changes, size_t root) {
  std::optional<IgnoredPaths> ignored = changes.ignored_in_base();
  if (!ignored) return {};
  return HostWalker(changes, root, std::move(*ignored)).run();
}

}  // namespace stockade::engine

#include "engine/workspace/file_merge.h"

#include <algorithm>

#include "base/digest.h"
#include "base/path.h"
#include "engine/git/tree_merger.h"
#include "engine/workspace/host_changes.h"
#include "engine/workspace/protection.h"
#include "engine/workspace/workspace_writer.h"

namespace stockade::engine {
namespace {

// The most that is read to look for renames. Git is not shown the files beyond that.
constexpr uint64_t kMostRenameBytes = uint64_t{1} << 30;
// The most of the files that both sides changed. Their merges are held in memory.
constexpr uint64_t kMostMergedBytes = uint64_t{256} << 20;

using BlobKind = TreeMerger::Kind;

const TreeMerger::Blob* blob_at(const TreeMerger::Tree& tree, const std::string& path) {
  const auto found = tree.find(path);
  return found == tree.end() ? nullptr : &found->second;
}

bool is_same_blob(const TreeMerger::Blob* one, const TreeMerger::Blob* other) {
  return one && other ? *one == *other : one == other;
}

std::optional<store::Node> leaf_at(const store::View& view, const std::string& path) {
  std::optional<store::Node> node = view.find(path);
  if (node && !node->is_file() && !node->is_link()) node.reset();
  return node;
}

// Git's trees hold only what one side or both have changed, so the work grows with the changes.
class RootMerger {
 public:
  RootMerger(const ChangeSet& changes, const Comparison& comparison, size_t root, FileMerge& merge)
      : changes_(changes),
        comparison_(comparison),
        root_(root),
        base_(changes.base_view({.root = root})),
        host_(changes.host_view({.root = root})),
        task_(changes.view({.root = root})),
        merger_(changes.context(), changes.definition().caller, changes.git(),
                changes.wording().labels),
        merge_(merge) {}

  void run() {
    bool may_be_renamed = false;
    for (const Comparison::Overlap& overlap : comparison_.overlaps) {
      const store::Change& change = overlap.item->change;
      if (change.root != root_) continue;
      if (!overlap.present || !change.wanted.exists()) may_be_renamed = true;
      if (overlap.is_of_directory()) continue;
      overlaps_[change.path] = &overlap;
      add(change.path, overlap.item, true);
    }
    if (may_be_renamed) add_possible_renames();
    add_directories();
    result_ = merger_.merge();
    plan_writes();
    plan_items();
    refuse_protected_places();
  }

 private:
  struct Path {
    const ChangeSet::Item* item;  // Null if the task's side has the base's version.
    store::Content on_host;
    std::optional<mode_t> base_mode;  // Of a regular file.
  };

  store::Change change_at(const std::string& path) const { return {.root = root_, .path = path}; }
  store::Merge& merge_at(const std::string& path) {
    return merge_.paths[changes_.host_path_of(change_at(path))];
  }

  static std::string bytes_of(const store::View& view, const store::Node& node) {
    if (node.is_link()) return store::View::link_target(node);
    return read_all(view.open_file(node).get(), kLargestMergedFile);
  }

  static BlobKind kind_of(const store::Node& node) {
    if (node.is_link()) return BlobKind::kLink;
    return (node.status.st_mode & S_IXUSR) != 0 ? BlobKind::kProgram : BlobKind::kFile;
  }

  // Shows git all three versions of a path. One that is not `is_needed` is left out if it is large
  // or unreadable.
  void add(const std::string& path, const ChangeSet::Item* item, bool is_needed) try {
    const bool has_other_base = item && item->other_base;
    const std::optional<store::Node> base = has_other_base ? std::nullopt : leaf_at(base_, path);
    const std::optional<store::Node> host = leaf_at(host_, path);
    const std::optional<store::Node> task = item ? leaf_at(task_, path) : std::nullopt;
    const off_t largest =
        std::max({base ? base->status.st_size : 0, host ? host->status.st_size : 0,
                  task ? task->status.st_size : 0});
    if (!is_needed && (largest > kLargestMergedFile || bytes_read_ + largest > kMostRenameBytes))
      return;
    bytes_read_ += largest;
    if (is_needed && bytes_read_ > kMostMergedBytes)
      throw Error(format("they have more than {} MiB", kMostMergedBytes >> 20),
                  "apply a few paths at a time");
    const std::string in_base = base ? bytes_of(base_, *base) : "";
    const std::string on_host = host ? bytes_of(host_, *host) : "";
    const std::string in_task = task ? bytes_of(task_, *task) : "";
    if (item && item->change.wanted.digest != (task ? sha256_hex(in_task) : ""))
      throw tampering_error(*item);
    Path& added = paths_[path] = {item};
    if (has_other_base && item->other_base->exists())
      add_other_base(path, *item->other_base, added);
    if (base) {
      std::vector sides = {TreeMerger::kBase};
      if (!item) sides.push_back(TreeMerger::kTask);
      merger_.add(sides, path, kind_of(*base), in_base);
      if (base->is_file()) added.base_mode = base->status.st_mode & 0777;
    }
    if (host) {
      merger_.add({TreeMerger::kHost}, path, kind_of(*host), on_host);
      added.on_host = {store::Content::type_of(host->status.st_mode),
                       host->is_file() ? host->status.st_mode & 0777 : 0, sha256_hex(on_host)};
    }
    if (task) merger_.add({TreeMerger::kTask}, path, kind_of(*task), in_task);
  } catch (const Error& error) {
    if (is_needed || error.code() != EACCES) throw;
  }

  void add_other_base(const std::string& path, const store::Content& content, Path& added) {
    BlobKind kind = BlobKind::kLink;
    if (content.type == store::Content::Type::kFile) {
      kind = (content.mode & S_IXUSR) != 0 ? BlobKind::kProgram : BlobKind::kFile;
      added.base_mode = content.mode;
    }
    merger_.add({TreeMerger::kBase}, path, kind, changes_.bytes_of(content).value());
  }

  // A rename is a deletion and an addition. What an earlier apply wrote takes no part.
  void add_possible_renames() {
    std::set<std::string> of_task;
    const auto add_item = [&](const ChangeSet::Item* item) {
      const store::Change& change = item->change;
      if (change.root != root_ || !Protection::repository_of_data(item->path).empty()) return;
      of_task.insert(change.path);
      if (is_leaf(change.wanted) != is_leaf(change.found) && !comparison_.earlier.contains(item) &&
          !item->other_base)
        add(change.path, item, false);
    };
    for (const Comparison::Pending& pending : comparison_.pending) add_item(pending.item);
    std::ranges::for_each(comparison_.done, add_item);
    for (const std::string& path : added_or_removed_on_host(changes_, root_)) {
      if (!of_task.contains(path) && !paths_.contains(path)) add(path, nullptr, false);
    }
  }

  static bool is_leaf(const store::Content& content) {
    return content.exists() && !content.is_directory();
  }

  // Git would take a directory for renamed or deleted if it saw only the files that left it. So one
  // that still holds anything else gets an empty file on every side.
  void add_directories() {
    std::set<std::string> directories;
    for (const auto& [path, added] : paths_) {
      std::string above = path;
      while (!above.empty() && directories.insert(parent_path(above)).second)
        above = parent_path(above);
    }
    for (const std::string& directory : directories) {
      const std::optional<store::Node> rules = host_.find(join_path(directory, ".gitattributes"));
      if (rules && rules->is_file() && rules->status.st_size <= kLargestMergedFile)
        merger_.repository().set_attributes(directory, bytes_of(host_, *rules));
      const std::optional<store::Node> node = base_.find(directory);
      if (directory.empty() || !node || !node->is_directory()) continue;
      const auto stays = [&](const std::string& name) {
        const std::string path = join_path(directory, name);
        return !paths_.contains(path) && !directories.contains(path) && task_.find(path) &&
               host_.find(path);
      };
      const std::string filler = join_path(directory, kStagingPrefix);
      if (!paths_.contains(filler) && std::ranges::any_of(base_.names(*node), stays))
        merger_.add({TreeMerger::kBase, TreeMerger::kHost, TreeMerger::kTask}, filler,
                    BlobKind::kFile, "");
    }
  }

  // For a file that git has moved along with a directory.
  mode_t mode_of_moved(const TreeMerger::Blob& blob) const {
    std::optional<mode_t> mode;
    for (const auto& [path, versions] : paths_) {
      if (blob_at(result_.merged, path)) continue;
      if (is_same_blob(&blob, blob_at(result_.host, path)))
        mode = mode.value_or(0777) & versions.on_host.mode;
      if (versions.item && is_same_blob(&blob, blob_at(result_.task, path)))
        mode = mode.value_or(0777) & versions.item->change.wanted.mode;
    }
    return mode.value_or(0600);
  }

  // Git knows only whether a file is a program. Each other bit follows the side that changed it.
  mode_t merged_mode(const Path& path, const TreeMerger::Blob& blob) const {
    const BlobKind kind = blob.kind;
    constexpr auto kFile = store::Content::Type::kFile;
    if (kind == BlobKind::kLink) return 0;
    const store::Content wanted = path.item ? path.item->change.wanted : store::Content();
    mode_t mode = wanted.mode;
    if (path.on_host.type != kFile) {
      if (wanted.type != kFile) mode = mode_of_moved(blob);
    } else {
      const mode_t base = path.base_mode.value_or(0);
      mode = path.base_mode && wanted.type == kFile
                 ? base ^ ((base ^ path.on_host.mode) | (base ^ wanted.mode))
                 : path.on_host.mode;
    }
    if (((mode & S_IXUSR) != 0) == (kind == BlobKind::kProgram)) return mode;
    return kind == BlobKind::kProgram ? mode | S_IXUSR | (mode & 0044) >> 2 : mode & ~0111U;
  }

  // Whether the plain write of the task's version gives what git made of the path.
  bool is_as_in_task(const std::string& path) const {
    const auto added = paths_.find(path);
    return added != paths_.end() && added->second.item && !overlaps_.contains(path) &&
           !result_.conflicts.contains(path) &&
           is_same_blob(blob_at(result_.merged, path), blob_at(result_.task, path));
  }

  void plan_writes() {
    std::set<std::string> paths;
    std::set<std::string> ids;
    for (const TreeMerger::Tree* tree : {&result_.merged, &result_.host}) {
      for (const auto& [path, blob] : *tree) {
        const TreeMerger::Blob* merged = blob_at(result_.merged, path);
        if (is_as_in_task(path) ||
            (!overlaps_.contains(path) && is_same_blob(merged, blob_at(result_.host, path))))
          continue;
        paths.insert(path);
        if (merged) ids.insert(merged->id);
      }
    }
    const std::map<std::string, std::string> blobs = merger_.repository().read_blobs(ids);
    for (const std::string& path : paths) {
      const Path& versions = paths_[path];
      store::Merge::Write write{.before = versions.on_host};
      if (const TreeMerger::Blob* blob = blob_at(result_.merged, path)) {
        write.bytes = blobs.at(blob->id);
        write.after = {blob->kind == BlobKind::kLink ? store::Content::Type::kLink
                                                     : store::Content::Type::kFile,
                       merged_mode(versions, *blob), sha256_hex(write.bytes)};
      }
      if (write.after != write.before) merge_at(path).write = std::move(write);
    }
  }

  // Whether the host will have the task's side of a conflict, between markers or as the whole file.
  bool shows_task(const std::string& path) {
    const std::optional<store::Merge::Write>& write = merge_at(path).write;
    const TreeMerger::Blob* merged = blob_at(result_.merged, path);
    const TreeMerger::Blob* own = blob_at(result_.task, path);
    return (merged && own && merged->id == own->id) ||
           (write && write->bytes.find(">>>>>>> task") != std::string::npos);
  }

  void plan_items() {
    std::set<std::string> not_shown;
    for (const auto& [path, words] : result_.conflicts) {
      const auto overlap = overlaps_.find(path);
      std::string reason = words.empty() ? "changed on both sides, and renamed on one" : words;
      if (overlap != overlaps_.end() && !overlap->second->reason.empty() &&
          words.find("rename") == std::string::npos)
        reason = overlap->second->reason;
      merge_at(path).conflict = std::move(reason);
      if (!shows_task(path)) not_shown.insert(path);
    }
    for (const auto& [path, versions] : paths_) {
      if (!versions.item || is_as_in_task(path)) continue;
      // A change that moved may have ended at any of the paths that do not show the task's side.
      const bool has_moved = blob_at(result_.task, path) && !blob_at(result_.merged, path);
      store::Merge& merge = merge_at(path);
      merge.from = versions.item->change.wanted;
      merge.is_taken = has_moved ? not_shown.empty() : !not_shown.contains(path);
    }
  }

  // The task's edit follows a file that the host renamed, but never to where it would run unasked.
  void refuse_protected_places() {
    std::set<std::string> places;
    for (const auto& [path, versions] : paths_) {
      const auto merge = merge_.paths.find(changes_.host_path_of(change_at(path)));
      if (!versions.item && merge != merge_.paths.end() && merge->second.write)
        places.insert(changes_.path_of(change_at(path)));
    }
    for (const std::string& path : changes_.protected_among(places)) {
      merge_.conflicts.push_back(
          {path, "is protected, and the host has moved a file there that the task changed"});
    }
  }

  const ChangeSet& changes_;
  const Comparison& comparison_;
  size_t root_;
  const store::View& base_;
  const store::View& host_;
  const store::View& task_;
  TreeMerger merger_;
  FileMerge& merge_;

  std::map<std::string, const Comparison::Overlap*> overlaps_;  // Of files and links.
  std::map<std::string, Path> paths_;
  uint64_t bytes_read_ = 0;
  TreeMerger::Result result_;
};

}  // namespace

FileMerge merge_files(const ChangeSet& changes, const Comparison& comparison) {
  std::set<size_t> roots;
  for (const Comparison::Overlap& overlap : comparison.overlaps)
    roots.insert(overlap.item->change.root);
  FileMerge merge;
  for (const size_t root : roots) RootMerger(changes, comparison, root, merge).run();
  return merge;
}

}  // namespace stockade::engine

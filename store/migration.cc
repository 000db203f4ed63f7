#include "store/migration.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/bounded_wait.h"
#include "base/os/links.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/alike.h"
#include "store/files/baseline.h"
#include "store/files/git_context.h"
#include "store/files/task_stacks.h"
#include "store/layers/entry_copier.h"
#include "store/layers/project_base.h"

namespace stockade::store {
namespace {

// In the task's directory, from the start of a migration to its end: what the migration overwrites.
constexpr const char* kOldRecord = "format-1";
// In files/. A real copy of format 1 is "copy-HASH", and "copy-HASH.manifest" has its first
// digests.
constexpr const char* kOldBaseline = "baseline";
constexpr const char* kCensus = "census";
constexpr std::string_view kCopyPrefix = "copy-";
constexpr std::string_view kUpperPrefix = "upper-";
constexpr std::string_view kManifestSuffix = ".manifest";

using MaybeNode = std::optional<Node>;

std::string upper_name_of(const std::string& name) {
  if (!name.starts_with(kCopyPrefix)) return name;
  return format("{}{}", kUpperPrefix, name.substr(kCopyPrefix.size()));
}

std::string manifest_name_of(const std::string& upper) {
  return format("{}{}{}", kCopyPrefix, upper.substr(kUpperPrefix.size()), kManifestSuffix);
}

std::map<std::string, Value> lines_by_path(std::string_view text) {
  std::map<std::string, Value> lines;
  for (const std::string_view line : split(text, '\n')) {
    Value entry = parse_byte_json(line);
    const std::string path = entry["path"].text();
    lines[path] = std::move(entry);
  }
  return lines;
}

// What format 1 knew of the host. It kept no digest of a host's file, except for a real copy.
struct OldRecord {
  int64_t began;   // When the task's first ancestor started.
  bool is_listed;  // The change list covers all of the task's files.
  // By host path: each change that a run has listed, with the status of the host's file then.
  std::map<std::string, Value> baseline;
  Changes changes;
  std::set<std::string> census;  // "LAYER/PATH" of the host's files, if the task was never listed.
};

// Returns nothing for a file that may not be read.
std::optional<Content> content_if_readable(const View& view, const MaybeNode& node) try {
  return Content::of(view, node);
} catch (const Error& error) {
  if (error.code() != EACCES) throw;
  return std::nullopt;
}

bool is_directory(const MaybeNode& node) {
  return node && node->is_directory();
}

// Finds who caused each difference between the task's files and the new base: the task, the host,
// or both. The host's status is read after the base was frozen, so a file that is unchanged now was
// unchanged in the base too.
class Attribution {
 public:
  struct Trees {
    const View& task;
    const View& base;
    const View& host;
  };

  Attribution(const OldRecord& old, const CopiedRoot& root, Trees trees,
              const std::optional<std::string>& manifest)
      : old_(old),
        root_(root),
        trees_(trees),
        is_real_copy_(manifest.has_value()),
        manifest_(lines_by_path(manifest.value_or(""))) {}

  void run(size_t root_index) {
    for (const Change& change : old_.changes) {
      if (change.root == root_index) check_renamed_file(change);
    }
    visit_directory({.ours = trees_.task.root(), .base = trees_.base.root()}, trees_.host.root());
    for (const std::string& path : std::set(conflicts)) {
      if (base_name(path) == "index") note_moved_head(parent_path(path));
    }
  }

  std::set<std::string> conflicts;  // Both have changed these.
  // Only the host has changed these. Left in the base, each would look like a change by the task,
  // and an apply of a later run would undo the host's work.
  std::set<std::string> hosts_own;

 private:
  struct Place {
    std::string path;
    MaybeNode ours;
    MaybeNode base;
    int depth = 0;
    bool has_parent_in_base = true;
    bool parent_changed = false;  // The host has added or removed names in the parent directory.
    bool was_moved = false;       // The host has renamed a directory above, or changed its mode.
  };

  bool is_newer(const MaybeNode& host) const {
    return host && nanoseconds_of(host->status.st_ctim) > old_.began;
  }

  // In a directory that the task renamed, the files are still the host's.
  void check_renamed_file(const Change& change) {
    if (change.wanted.digest.empty()) return;
    const MaybeNode ours = trees_.task.find(change.path);
    if (ours && ours->is_own) return;
    if (ours && content_if_readable(trees_.task, ours) == change.wanted) {
      unchanged_.insert(ours->base_path.value());
    } else {
      conflicts.insert(change.path);
    }
  }

  // Apply merges a changed git index unless HEAD has moved, which the new base would conceal.
  void note_moved_head(const std::string& repository) {
    if (!root_.is_repository && !("/" + repository + "/").starts_with("/.git/")) return;
    for (const char* name : {"HEAD", "logs/HEAD"}) {
      const std::string path = join_path(repository, name);
      if (is_newer(trees_.host.find(path))) conflicts.insert(path);
    }
  }

  std::set<std::string> names_that_may_differ(const Place& place) const {
    if (is_directory(place.ours) && place.ours->base_path == place.path && !is_real_copy_)
      return trees_.task.own_names(*place.ours);
    std::set<std::string> names;
    if (is_directory(place.ours)) names = trees_.task.names(*place.ours);
    if (is_directory(place.base)) names.merge(trees_.base.names(*place.base));
    return names;
  }

  void visit_directory(const Place& directory, const MaybeNode& host) {
    if (directory.depth == kMaxTreeDepth) return;
    const auto child_of = [](const View& view, const MaybeNode& parent, const std::string& name) {
      try {
        return is_directory(parent) ? view.child(*parent, name) : std::nullopt;
      } catch (const Error& error) {
        if (error.code() != EACCES) throw;
        return MaybeNode();
      }
    };
    for (const std::string& name : names_that_may_differ(directory)) {
      Place place{
          .path = join_path(directory.path, name),
          .ours = child_of(trees_.task, directory.ours, name),
          .base = child_of(trees_.base, directory.base, name),
          .depth = directory.depth + 1,
          .has_parent_in_base = is_directory(directory.base) || hosts_own.contains(directory.path),
          .parent_changed = is_newer(host),
          .was_moved = directory.was_moved};
      if (root_.mount_points.contains(place.path) || is_hidden(root_.hidden, place.path) ||
          (place.ours && place.ours->status.st_size > kLargestChangedFile))
        continue;
      if (place.ours && Content::type_of(place.ours->status.st_mode) == Content::Type::kSpecial)
        place.ours.reset();
      visit(std::move(place), child_of(trees_.host, host, name));
    }
  }

  void visit(Place place, const MaybeNode& host) {
    const auto known = old_.baseline.find(join_path(root_.source, place.path));
    if (known != old_.baseline.end()) {
      if (!are_alike(place.ours, place.base)) judge_listed(place, host, known->second);
    } else {
      if (!are_alike(place.ours, place.base)) judge_unlisted(place, host);
      // A change of a directory's entries sets both ctime and mtime. A rename sets only ctime.
      if (is_newer(host) &&
          nanoseconds_of(host->status.st_ctim) > nanoseconds_of(host->status.st_mtim))
        place.was_moved = true;
    }
    if (is_directory(place.ours) || (is_directory(place.base) && !hosts_own.contains(place.path)))
      visit_directory(place, host);
  }

  void judge_listed(const Place& place, const MaybeNode& host, const Value& known) {
    const Content found = Content::from(known["found"]);
    const bool has_same_status =
        !host ? !found.exists()
        : host->is_directory()
            ? found.is_directory() && (host->status.st_mode & 0777) == found.mode
            : host->status.st_ino == known["inode"].as<uint64_t>() &&
                  nanoseconds_of(host->status.st_ctim) == known["ctime"].integer();
    if (has_same_status && !known["stale"].flag()) return;

    // A restored backup has new inodes and times, so a stored digest counts for more than they do.
    std::vector<Content> expected;
    if (const Value* contents = known.find("replaceable"))
      std::ranges::transform(contents->items(), std::back_inserter(expected), &Content::from);
    if (!known["applied"].is_null()) {
      expected.push_back(Content::from(known["applied"]));
    } else if (is_real_copy_) {
      expected.push_back(original(place.path));
    } else if (unchanged_.contains(place.path) && !known["stale"].flag()) {
      return;
    }
    if (expected.empty() ||
        std::ranges::count(expected, content_if_readable(trees_.base, place.base)) == 0)
      conflicts.insert(place.path);
  }

  void judge_unlisted(const Place& place, const MaybeNode& host) {
    bool is_tasks_too = !old_.is_listed;
    if (is_real_copy_) {
      if (content_if_readable(trees_.base, place.base) == original(place.path)) return;
      is_tasks_too =
          is_tasks_too && content_if_readable(trees_.task, place.ours) != original(place.path);
    } else if (host ? !is_newer(host) && !place.was_moved : is_tasks_too && !was_on_host(place)) {
      return;
    }
    // A file that the host added to a renamed directory goes when it goes from the old name.
    if (place.ours && !place.ours->is_own) return;
    if (is_tasks_too || !place.has_parent_in_base ||
        (place.ours && place.ours->is_file() && is_withheld(place.ours->fd()))) {
      conflicts.insert(place.path);
    } else {
      hosts_own.insert(place.path);
    }
  }

  bool was_on_host(const Place& place) const {
    return place.parent_changed &&
           (old_.census.contains(join_path(root_.layer, place.path)) ||
            (place.ours && place.ours->is_file() && trees_.task.was_copied_up(*place.ours)));
  }

  Content original(const std::string& path) const {
    const auto entry = manifest_.find(path);
    return entry == manifest_.end() ? Content() : Content::from(entry->second["content"]);
  }

  const OldRecord& old_;
  const CopiedRoot& root_;
  Trees trees_;
  bool is_real_copy_;
  std::map<std::string, Value> manifest_;
  std::set<std::string> unchanged_;  // Host paths that still have a digest of the change list.
};

// Returns an empty Fd if the directory has gone from the host.
Fd open_if_still_there(const std::string& source, const Caller& reader) try {
  const AsCaller as_reader(reader);
  return open_real_directory(source);
} catch (const Error& error) {
  if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
  return {};
}

// Unlike syncfs, this does not wait for whatever else has been written to the disk.
void sync_plain_files(int directory) {
  for (const std::string& name : list_directory(directory)) {
    if (const auto status = status_at(directory, name); status && S_ISREG(status->st_mode))
      check(fsync(open_at(directory, name, O_RDONLY | O_NOFOLLOW).get()), "sync {}", name);
  }
  sync_directory(directory);
}

class Migration {
 public:
  Migration(const TaskRecord& record, const HiddenPaths& hidden)
      : record_(record),
        hidden_(hidden),
        layers_(record.layer_store()),
        files_(record.layers()),
        definition_(record.definition()),
        reader_(definition_.caller) {
    // A folder of an image is in the state directory, where the caller may not be able to look.
    if (definition_.has_image_folder()) reader_.uid = geteuid();
  }

  void run() {
    const bool is_first = definition_.stored_format == 1;
    if (is_first && !status_at(record_.fd(), kOldRecord)) keep_old_record();
    const Value kept = parse_byte_json(record_.read(kOldRecord));
    // After a later run, the old record no longer describes the task's files.
    if (!is_first && kept["ended"].text() != record_.result().ended) return remove_old_files();
    const bool can_finish =
        !record_.has_disk_image() &&
        (definition_.roots.empty() || open_if_still_there(definition_.workspace_source, reader_));
    if (!is_first && !can_finish) return;

    release_needless_holds_locked(record_);  // A try that was killed may have taken the room.
    try {
      commit(read_old_record(kept));
    } catch (const Error&) {
      release_needless_holds_locked(record_);
      throw;
    }
    release_needless_holds_locked(record_);
    if (can_finish) remove_old_files();
  }

 private:
  void keep_old_record() const {
    const bool is_listed = status_at(record_.fd(), kChangeList) && !record_.has_disk_image();
    replace_file_durably(
        record_.fd(), kOldRecord,
        to_byte_json(Object{
            {"began", parse_byte_json(record_.read(kDefinitionFile))["began"]},
            {"ended", record_.result().ended},
            {"is_listed", is_listed},
            {"baseline", read_if_present(files_.get(), kOldBaseline, SIZE_MAX).value_or("")}}));
  }

  OldRecord read_old_record(const Value& kept) const {
    OldRecord old{kept["began"].integer(), kept["is_listed"].flag(),
                  lines_by_path(kept["baseline"].text())};
    if (old.is_listed) old.changes = changes_from(record_.read(kChangeList));
    const std::string census = read_if_present(files_.get(), kCensus).value_or("");
    for (const std::string_view entry : split(census, '\0')) old.census.emplace(entry);
    return old;
  }

  // No step before the last keeps this from being run again.
  void commit(const OldRecord& old) {
    add_stacks();
    Baseline baseline(files_.get());
    for (size_t index = 0; index < definition_.roots.size(); ++index)
      add_base(old, index, baseline);
    baseline.save(files_.get());
    record_git_context(record_, definition_, {.hidden = hidden_});
    sync_plain_files(files_.get());
    sync_plain_files(record_.fd());
    for (const CopiedRoot& root : definition_.roots) {
      for (const Layer& layer : definition_.stacks.at(root.layer).base) layers_.sync(layer.id);
    }
    definition_.stored_format = Definition::kFormat;
    record_.save_durably(definition_);
  }

  // Format 1 did not record which host directory a cache or a copy grant belongs to. The next run
  // knows, and gives a copy grant its base.
  void add_stacks() {
    for (const std::string& name : list_directory(files_.get())) {
      if (!name.starts_with(kCopyPrefix) || name.ends_with(kManifestSuffix)) continue;
      const std::string upper = upper_name_of(name);
      // Once it has its new name, only the manifest shows that it is a real copy.
      if (!status_at(files_.get(), manifest_name_of(upper)))
        replace_file_durably(files_.get(), manifest_name_of(upper), "");
      check(renameat(files_.get(), name.c_str(), files_.get(), upper.c_str()), "rename {}", name);
    }
    for (const std::string& name : list_directory(files_.get())) {
      if (!name.starts_with(kUpperPrefix)) continue;
      Stack& stack = definition_.stacks[name];
      stack.is_real_copy = status_at(files_.get(), manifest_name_of(name)).has_value();
      stack.lies_on_host = !stack.is_real_copy;
    }
    if (definition_.image) {
      definition_.stacks.try_emplace(kUserMarkedImageLayer);
    } else {
      for (const char* name : {kHomeLayer, kTmpLayer, kVarTmpLayer})
        definition_.stacks.try_emplace(name);
    }
  }

  void add_base(const OldRecord& old, size_t index, Baseline& baseline) {
    CopiedRoot& root = definition_.roots[index];
    root.layer = upper_name_of(root.layer);
    Stack& stack = definition_.stacks[root.layer];
    stack.lies_on_host = false;
    const Fd source = open_if_still_there(root.source, reader_);
    if (!source) {
      stack.base = {make_empty_layer()};
      return;
    }
    stack.left_out = root.hidden;
    stack.left_out.merge(hidden_within(hidden_, root.source));
    stack.base = ProjectBase(record_.state(), root.source, reader_, definition_.privileged)
                     .freeze({.directory = source.get(),
                              .reader = reader_,
                              .hidden = stack.left_out,
                              .covered = root.mount_points},
                             record_.id())
                     .layers;
    for (const std::string& point : root.mount_points) stack.left_out[point] = Hide::kWhole;

    const Marks marks = marks_of(definition_.privileged, root.layer);
    std::vector<Fd> own = layers_.open(stack.own);
    own.insert(own.begin(), descend(files_.get(), root.layer));
    const View task(std::move(own), layers_.open(stack.is_real_copy ? Layers() : stack.base),
                    marks);
    const View base({}, layers_.open(stack.base), marks);
    const View host(duplicate(source.get()), reader_);
    Attribution found(old, root, {task, base, host},
                      read_if_present(files_.get(), manifest_name_of(root.layer), SIZE_MAX));
    found.run(index);
    for (const std::string& path : found.conflicts)
      baseline.note_conflict(join_path(root.source, path));
    if (!found.hosts_own.empty())
      stack.base.insert(stack.base.begin(), copy_from_task(found.hosts_own, task, base));
  }

  Layer make_empty_layer() const {
    LayerStore::Draft draft(layers_, record_.id());
    const Fd tree = make_directory(draft.directory(), LayerStore::kTree, 0755);
    check(fchown(tree.get(), definition_.privileged ? reader_.uid : geteuid(), -1), "own a layer");
    return {draft.keep()};
  }

  // Returns a layer that makes the base show `paths` as the task has them.
  Layer copy_from_task(const std::set<std::string>& paths, const View& task,
                       const View& base) const {
    std::set<std::string> all = {""};
    for (const std::string& path : paths) {
      for (std::string part = path; all.insert(part).second;) part = parent_path(part);
    }
    LayerStore::Draft draft(layers_, record_.id());
    const Fd tree = make_directory(draft.directory(), LayerStore::kTree, S_IRWXU);
    EntryCopier of_base(tree.get(), EntryCopier::Attributes::kWithoutMarks);
    EntryCopier of_task(tree.get(), EntryCopier::Attributes::kOfHost);
    const struct stat top = base.root().status;
    of_task.owners = OwnerMap::all_to({top.st_uid, top.st_gid});
    std::vector<std::string> directories = {""};
    for (const std::string& path : all) {
      if (path.empty()) continue;
      const Fd parent = descend(tree.get(), parent_path(path));
      const MaybeNode node = (paths.contains(path) ? task : base).find(path);
      if (is_directory(node)) {
        make_directory(parent.get(), base_name(path), S_IRWXU);
        directories.push_back(path);
      } else if (node && (node->is_file() || node->is_link())) {
        of_task.copy(EntryCopier::open_source(*node).get(), node->status, parent.get(), path);
      } else {
        make_whiteout(parent.get(), base_name(path));
      }
    }
    for (const std::string& path : directories) {
      const Node node = (paths.contains(path) ? task : base).find(path).value();
      (paths.contains(path) ? of_task : of_base)
          .finish_directory(EntryCopier::open_source(node).get(), node.status,
                            open_at(descend(tree.get(), path).get(), ".", O_RDONLY).get());
    }
    return {draft.keep()};
  }

  // While the old record is there, the migration may be run again, and needs the other files.
  void remove_old_files() const {
    remove_tree(record_.fd(), kOldRecord);
    sync_directory(record_.fd());
    for (const std::string& name : list_directory(files_.get())) {
      if (name == kCensus || name.starts_with(kCopyPrefix)) remove_tree(files_.get(), name);
    }
  }

  const TaskRecord& record_;
  const HiddenPaths& hidden_;
  const LayerStore layers_;
  const Fd files_;
  Definition definition_;
  Caller reader_;
};

}  // namespace

bool awaits_migration(const TaskRecord& record) {
  return record.definition().stored_format == 1 ||
         record.access().status_at(record.fd(), kOldRecord).has_value();
}

void migrate(const TaskRecord& record, const HiddenPaths& hidden) try {
  const Fd files = record.layers();
  lock_or_give_up(files.get(), LOCK_EX, "another command that uses task " + record.id(), {},
                  kImageWaitLimits);
  if (awaits_migration(record)) Migration(record, hidden).run();
} catch (const Error& error) {
  const Error placed =
      error.at(format("migrating task {}, which an earlier Stockade stored", record.id()));
  if (error.code() != ENOSPC && error.code() != EDQUOT) throw Error(placed);
  throw placed.with_cure(
      format("free some space in {} (stockade gc), and try again; the task has lost nothing",
             record.state()));
}

}  // namespace stockade::store

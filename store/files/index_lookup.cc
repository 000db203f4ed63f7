#include "store/files/index_lookup.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/clock.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/git_index.h"

namespace stockade::store {
namespace {

// Finds the changed paths in the files of git's index.
class IndexSearch {
 public:
  IndexSearch(const Definition& definition, const GitContext& context, const BaseFiles& base,
              Changes& changes)
      : directory_(context.directories.own), base_(base) {
    for (Change& change : changes) {
      const auto path =
          path_within(join_path(definition.roots.at(change.root).source, change.path), context.top);
      if (path && change.found.exists()) wanted_[*path] = &change;
    }
  }

  // `names` are those in git's directory. A split index has most of its entries in a second file.
  void run(const std::vector<std::string>& names,
           const std::function<Fd(const std::string& path)>& open) {
    for (const std::string& name : names) {
      if (wanted_.empty() || (name != "index" && !name.starts_with("sharedindex."))) continue;
      if (const Fd file = open(join_path(directory_, name))) search(file.get());
    }
  }

 private:
  void search(int file) {
    const struct stat status = status_of(file);
    if (static_cast<size_t>(status.st_size) > GitIndex::kLargest) return;
    const std::optional<GitIndex> index = GitIndex::parse(read_all(file, GitIndex::kLargest));
    if (!index) return;
    index->for_each([&](size_t entry, const std::string& path) {
      const auto found = wanted_.find(path);
      if (found == wanted_.end()) return;
      Change& change = *found->second;
      const bool is_same =
          is_as_indexed(change, index->status(entry), nanoseconds_of(status.st_mtim));
      change.in_index =
          std::max(change.in_index, is_same ? InIndex::kWithContent : InIndex::kByName);
    });
  }

  // As git does, this trusts a size and a time, unless the index was written at that very time.
  bool is_as_indexed(const Change& change, const GitIndex::Status& seen, int64_t written) const {
    const std::optional<Node> file = base_.view(change.root).find(change.path);
    const int64_t mtime = int64_t{seen.mtime} * kNanosecondsPerSecond + seen.mtime_nanoseconds;
    return file && static_cast<uint32_t>(file->status.st_size) == seen.size &&
           nanoseconds_of(file->status.st_mtim) == mtime && mtime < written;
  }

  std::string directory_;
  const BaseFiles& base_;
  std::map<std::string, Change*> wanted_;  // By their paths in the working tree.
};

bool base_has_index(const Definition& definition, const GitContext& context) {
  return BaseFiles::covers(definition, join_path(context.directories.own, "index"));
}

}  // namespace

void look_up_in_base_index(Changes& changes, const Definition& definition,
                           const GitContext& context, const BaseFiles& base) {
  if (context.top.empty() || !base_has_index(definition, context)) return;
  IndexSearch(definition, context, base, changes)
      .run(base.names_in(context.directories.own),
           [&](const std::string& path) { return base.open(path); });
}

void look_up_in_host_index(Changes& changes, const Definition& definition,
                           const TaskRecord& record) {
  if (std::ranges::none_of(changes, [](const Change& change) { return change.found.exists(); }))
    return;
  const GitContext context = GitContext::of(record);
  if (context.top.empty() || base_has_index(definition, context)) return;
  const BaseFiles base(record, definition);
  const auto open_on_host = [&](const std::string& path, mode_t type) {
    const AsCaller as_caller(definition.caller);
    const Fd handle(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!handle || (status_of(handle.get()).st_mode & S_IFMT) != type) return Fd();
    return Fd(open(proc_path(handle.get()).c_str(), O_RDONLY | O_CLOEXEC));
  };
  std::vector<std::string> names;
  if (const Fd directory = open_on_host(context.directories.own, S_IFDIR))
    names = list_directory(directory.get());
  IndexSearch(definition, context, base, changes).run(names, [&](const std::string& path) {
    return open_on_host(path, S_IFREG);
  });
}

}  // namespace stockade::store

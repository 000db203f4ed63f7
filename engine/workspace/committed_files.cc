#include "engine/workspace/committed_files.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "base/digest.h"
#include "base/text.h"
#include "engine/workspace/comparison.h"
#include "store/files/alike.h"

namespace stockade::engine {
namespace {

using Match = FileMatcher::Match;

class CommittedFiles {
 public:
  CommittedFiles(const ChangeSet& changes, const ChangedRepository& repository,
                 const RepositoryMerge::Inputs& inputs, RepositoryMerge& merge)
      : changes_(changes),
        repository_(repository),
        inputs_(inputs),
        merge_(merge),
        tree_(changes, repository),
        objects_(repository.changes->objects()),
        items_(tree_.items()) {}

  store::Merges run() {
    if (is_plain()) return {};
    find_paths();
    FileMatcher matcher = tree_.matcher_for(candidates_);
    bool may_follow_renames = true;
    for (auto& [path, one] : paths_) {
      one.is_committed = is_committed(path, one, matcher);
      if (!one.is_committed && one.may_be_renamed()) may_follow_renames = false;
    }
    // Both paths of a rename must be merged in one way.
    std::erase_if(paths_, [&](const auto& entry) {
      return !entry.second.is_committed || (!may_follow_renames && entry.second.may_be_renamed());
    });
    std::optional<store::Merges> files = plan_files();
    if (!files) return {};
    plan_entries();
    return std::move(*files);
  }

 private:
  static constexpr const char* kCommit = GitState::kCheckedOut;

  // Each version is a commit's entry.
  struct Path {
    std::string ours;
    std::string theirs;
    std::string merged;
    bool was_tracked = false;
    bool is_committed = false;
    bool is_left_out = false;  // By the target's sparse checkout.
    Match in_source = Match::kNo;
    Match in_target = Match::kNo;

    bool may_be_renamed() const {
      return !was_tracked || ours.empty() || theirs.empty() || merged.empty();
    }
  };

  const ChangeSet::Item* item_at(const std::string& path) const {
    const auto item = items_.find(path);
    return item == items_.end() ? nullptr : item->second;
  }

  // Whether the target has done nothing that the merge could meet, so that plain writes will do.
  bool is_plain() const {
    const auto is_untouched = [&](const GitChange& change) {
      const ChangeSet::Item* item =
          is_in_index(change) ? item_at(path_in_index(change.key)) : nullptr;
      if (!item || item->other_base) return !is_in_index(change);
      const store::View& host = changes_.host_view(item->change);
      const store::View& base = changes_.base_view(item->change);
      return !item->change.discards_content() && inputs_.target[change.key] == change.from &&
             store::are_alike(host.find(item->change.path), base.find(item->change.path),
                              std::bind_front(&store::View::open_file, &host),
                              std::bind_front(&store::View::open_file, &base));
    };
    return inputs_.target[kCommit] == inputs_.start[kCommit] &&
           inputs_.start[kCommit] == inputs_.source.start()[kCommit] &&
           std::ranges::all_of(inputs_.changes, is_untouched);
  }

  void find_paths() {
    const std::string ours = inputs_.target[kCommit];
    for (const auto& [path, item] : items_) {
      if (item->is_chosen || !inputs_.start[key_in_index(path)].empty()) candidates_.insert(path);
    }
    for (const std::vector<GitChange>* changes :
         {&inputs_.changes, &std::as_const(merge_).writes}) {
      for (const GitChange& change : *changes) {
        if (is_in_index(change)) candidates_.insert(path_in_index(change.key));
      }
    }
    if (!ours.empty() && !merge_.commit.empty()) {
      for (const auto& [path, entry] : objects_.entries_changed(ours, merge_.commit))
        candidates_.insert(path);
    }
    Repository::Entries in_ours = objects_.entries_in(ours, candidates_);
    Repository::Entries in_theirs = objects_.entries_in(inputs_.end[kCommit], candidates_);
    Repository::Entries in_merged = objects_.entries_in(merge_.commit, candidates_);
    for (const std::string& path : candidates_) {
      const std::string key = key_in_index(path);
      const Path one{in_ours[path], in_theirs[path], in_merged[path], !inputs_.start[key].empty()};
      const bool is_tracked =
          one.was_tracked ||
          !(one.ours + one.theirs + one.merged + inputs_.end[key] + inputs_.target[key]).empty();
      if (is_tracked || !inputs_.source.start()[key].empty()) paths_[path] = one;
    }
  }

  // Git knows nothing of who may read a file, or of a directory in a file's place.
  static bool is_only_of_git(const ChangeSet::Item& item) {
    const store::Content& found = item.change.found;
    const store::Content& wanted = item.change.wanted;
    return !found.is_directory() && !wanted.is_directory() &&
           (found.type != wanted.type || ((found.mode ^ wanted.mode) & 0666) == 0);
  }

  // An apply that was cut short may have given the target the merged entry or file already.
  bool is_committed(const std::string& path, Path& one, FileMatcher& matcher) const try {
    const std::string key = key_in_index(path);
    const ChangeSet::Item* item = item_at(path);
    const auto held = repository_.held_paths.find(path);
    const std::string staged = inputs_.target[key];
    if ((item && ((!item->is_chosen && item->other_base != item->change.wanted) ||
                  !is_only_of_git(*item))) ||
        (held != repository_.held_paths.end() && held->second != Hold::kNone) ||
        inputs_.end[key] != one.theirs || (staged != one.ours && staged != one.merged))
      return false;
    if (is_submodule(one.ours) || is_submodule(one.theirs))
      return (one.ours.empty() || is_submodule(one.ours)) &&
             (one.theirs.empty() || is_submodule(one.theirs));
    const store::Change place = tree_.place_of(path);
    const std::optional<store::Node> source = tree_.in_source(path);
    const std::optional<store::Node> target = tree_.in_target(path);
    one.is_left_out =
        !target && (inputs_.target.index->is_sparse(path) || is_hidden_from_task(changes_, place));
    one.in_source = matcher.match(changes_.view(place), source, path, one.theirs);
    one.in_target = matcher.match(changes_.host_view(place), target, path, one.ours);
    if (one.in_target == Match::kNo && staged == one.merged &&
        matcher.match(changes_.host_view(place), target, path, one.merged) != Match::kNo)
      one.is_left_out = true;
    return (one.in_source != Match::kNo || (!source && (inputs_.end.index->is_sparse(path) ||
                                                        is_hidden_from_task(changes_, place)))) &&
           (one.in_target != Match::kNo || one.is_left_out);
  } catch (const Error& error) {
    if (error.code() != EACCES) throw;
    return false;
  }

  static bool needs_write(const Path& one) {
    return !one.is_left_out && one.merged != one.ours && !is_submodule(one.ours) &&
           !is_submodule(one.merged);
  }
  static bool needs_blob(const Path& one) {
    return needs_write(one) && !one.merged.empty() &&
           (one.merged != one.theirs || one.in_source == Match::kNo);
  }

  // Returns nothing if a file's content is not at hand.
  std::optional<store::Merges> plan_files() const {
    std::set<std::string> ids;
    for (const auto& [path, one] : paths_) {
      if (needs_blob(one)) ids.emplace(split(one.merged, ' ').at(1));
    }
    if (objects_.present_among(ids).size() < ids.size()) return std::nullopt;
    const std::map<std::string, std::string> blobs = objects_.read_blobs(ids);
    store::Merges files;
    for (const auto& [path, one] : paths_) {
      const ChangeSet::Item* item = item_at(path);
      if (!item && !needs_write(one)) continue;
      store::Merge& merge = files[changes_.host_path_of(tree_.place_of(path))];
      if (item) merge = {.from = item->change.wanted, .is_taken = true};
      if (!needs_write(one)) continue;
      const std::string* blob =
          needs_blob(one) ? &blobs.at(std::string(split(one.merged, ' ').at(1))) : nullptr;
      if (blob && blob->starts_with(kLfsPointerLead)) return std::nullopt;
      merge.write = write_of(path, one, blob);
    }
    return files;
  }

  // The target's file keeps its line endings, and who may read it.
  store::Merge::Write write_of(const std::string& path, const Path& one,
                               const std::string* blob) const {
    const store::Change place = tree_.place_of(path);
    store::Merge::Write write{store::Content::of(changes_.host_view(place), tree_.in_target(path))};
    if (one.merged.empty()) return write;
    if (blob) {
      write.bytes = one.in_target == Match::kWithOtherLineEndings
                        ? boost::replace_all_copy(*blob, "\n", "\r\n")
                        : *blob;
      const bool is_link = one.merged.starts_with("120000");
      write.after = {is_link ? store::Content::Type::kLink : store::Content::Type::kFile,
                     is_link ? 0U : 0644U, sha256_hex(write.bytes)};
    } else {
      const ChangeSet::Item* item = item_at(path);
      write.after = item ? item->change.wanted
                         : store::Content::of(changes_.view(place), tree_.in_source(path));
      write.is_from_source = true;
    }
    if (write.after.type != store::Content::Type::kFile) return write;
    mode_t& mode = write.after.mode;
    if (write.before.type == store::Content::Type::kFile) mode = write.before.mode;
    const bool is_program = one.merged.starts_with("100755");
    if (is_program != ((mode & S_IXUSR) != 0))
      mode = is_program ? mode | S_IXUSR | (mode & 0044) >> 2 : mode & ~0111U;
    return write;
  }

  void plan_entries() {
    std::erase_if(merge_.conflicts, [&](const auto& conflict) {
      return conflict.is_path && paths_.contains(conflict.name) && conflict.can_be_marked;
    });
    std::erase_if(merge_.writes, [&](const GitChange& change) {
      return is_in_index(change) && paths_.contains(path_in_index(change.key));
    });
    for (const auto& [path, one] : paths_) {
      const std::string key = key_in_index(path);
      const bool is_sparse =
          inputs_.target.index->is_sparse(path) ||
          (one.ours.empty() && inputs_.end.index->is_sparse(path) && !needs_write(one));
      if (inputs_.target[key] != one.merged)
        merge_.writes.push_back({key, inputs_.target[key], one.merged, is_sparse});
    }
  }

  const ChangeSet& changes_;
  const ChangedRepository& repository_;
  const RepositoryMerge::Inputs& inputs_;
  RepositoryMerge& merge_;
  const WorkingTree tree_;
  const ScratchRepository& objects_;
  const std::map<std::string, const ChangeSet::Item*> items_;
  std::set<std::string> candidates_;
  std::map<std::string, Path> paths_;
};

}  // namespace

store::Merges take_committed_files(const ChangeSet& changes, const ChangedRepository& repository,
                                   const RepositoryMerge::Inputs& inputs, RepositoryMerge& merge) {
  const bool has_failed =
      std::ranges::any_of(merge.conflicts, [](const auto& one) { return !one.can_be_marked; });
  if (!merge.takes_tree || !merge.merge_head.empty() || has_failed) return {};
  return CommittedFiles(changes, repository, inputs, merge).run();
}

std::vector<std::string> find_work_in_the_way(const ChangeSet& changes,
                                              const ChangedRepository& repository,
                                              const GitState& target, const Repository& on_host,
                                              const RepositoryMerge& merge) {
  const std::string staged = on_host.run(
      "list what is staged", {"diff-index", "--cached", "-z", "--name-only", "HEAD", "--"});
  const std::vector<std::string_view> names = split(staged, '\0');
  std::set<std::string> found(names.begin(), names.end());
  std::set<std::string> paths;
  for (const GitChange& change : merge.writes) {
    if (is_in_index(change)) paths.insert(path_in_index(change.key));
  }
  const WorkingTree tree(changes, repository);
  FileMatcher matcher = tree.matcher_for(paths);
  for (const std::string& path : paths) {
    const std::optional<store::Node> file = tree.in_target(path);
    if (file && !file->is_directory() &&
        matcher.match(changes.host_view(tree.place_of(path)), file, path,
                      target[key_in_index(path)]) == Match::kNo)
      found.insert(path);
  }
  return {found.begin(), found.end()};
}

}  // namespace stockade::engine

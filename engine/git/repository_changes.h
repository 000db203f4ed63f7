#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/git/scratch_repository.h"

namespace stockade::engine {

// What has happened in a repository between two views of it: the start, which is trusted, and the
// source, which may be hostile. The source's new objects are checked by git, and only then read.
class RepositoryChanges {
 public:
  struct Commit {
    std::string id;
    std::vector<std::string> parents;
    std::string subject;
    std::vector<std::string> paths;  // For a merge, those that differ from every parent.
  };

  struct Inputs {
    const store::View& start;
    const store::View& source;
    RepositoryPlace place;
    std::vector<std::string> alternates;         // Other directories of objects.
    std::map<std::string, std::string> earlier;  // Values that take the place of the start's.
    bool is_new = false;  // The start has no such repository, so every ref and commit is new.
  };

  // Works in `directory`, a new path. Throws if git cannot read or does not accept the source.
  RepositoryChanges(const HostGit& git, const Caller& caller, const std::string& directory,
                    const Inputs& inputs);

  const GitState& start() const { return start_; }
  const GitState& source() const { return source_; }
  // Those that no tip of the start leads to. A commit comes after its parents.
  const std::vector<Commit>& commits() const { return commits_; }
  const Commit* find_commit(const std::string& id_or_tag) const;
  // A merge lists no path that one parent has, and a task chooses the parents. So these are all the
  // paths that differ at a new tip, by its id, where its commits' own paths may not tell.
  const std::map<std::string, std::vector<std::string>>& paths_of_tips() const {
    return paths_of_tips_;
  }
  // Whether no commit or entry has put anything but a submodule at the path.
  bool is_only_submodule(const std::string& path) const { return !file_paths_.contains(path); }
  bool is_other_object(const std::string& id) const {
    return other_objects_.contains(id);
  }  // Than a commit.
  // Returns false if moving a ref from one to the other would drop commits.
  bool is_fast_forward(const std::string& from, const std::string& to) const;

  // Has the objects of the start, and the checked ones of the source.
  const ScratchRepository& objects() const { return checked_; }
  ScratchRepository& objects() { return checked_; }

 private:
  void read_new(const HostGit& git, const Caller& caller, const std::string& directory,
                const Inputs& inputs);
  void check_objects(const ScratchRepository& unchecked, const std::vector<GitChange>& changes);
  void check_promised(const std::vector<GitChange>& changes,
                      const std::set<std::string>& missing) const;
  void list_commits(const std::set<std::string>& known);
  void compare_tips(const GitState& original);

  ScratchRepository checked_;
  GitState start_;
  GitState source_;
  std::map<std::string, std::string> new_tips_;  // What each leads to, once any tag is peeled.
  std::set<std::string> other_objects_;
  std::vector<Commit> commits_;
  std::map<std::string, std::vector<std::string>> paths_of_tips_;
  std::set<std::string> file_paths_;
  std::map<std::string, size_t> positions_;  // In commits_.
};

}  // namespace stockade::engine

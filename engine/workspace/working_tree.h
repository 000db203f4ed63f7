#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/git/file_matcher.h"
#include "engine/git/repository_merge.h"
#include "engine/workspace/conflicts.h"
#include "engine/workspace/repositories.h"

namespace stockade::engine {

// One changed repository's working tree, in the source and in the target. Paths are relative to it.
// The arguments must outlive this object.
class WorkingTree {
 public:
  WorkingTree(const ChangeSet& changes, const ChangedRepository& repository)
      : changes_(changes), repository_(repository) {}

  store::Change place_of(const std::string& path) const;  // Only `root` and `path` are set.
  std::optional<store::Node> in_source(const std::string& path) const;
  std::optional<store::Node> in_target(const std::string& path) const;
  // The items in the tree, by path, less directories that only come or go and git's own files.
  std::map<std::string, const ChangeSet::Item*> items() const;
  FileMatcher matcher_for(std::set<std::string> paths) const;

  // Returns the inputs that an apply and a sync share, and gives git the target's attributes.
  RepositoryMerge::Inputs merge_inputs(const GitState& start, const GitState& end,
                                       const GitState& target) const;
  // Adds the merge's conflicts, with their paths as a change list shows them.
  void add_conflicts(const RepositoryMerge& merge, const std::string& cure,
                     std::vector<Conflict>& conflicts) const;
  // Returns the mark of an operation that is in progress in the target and not in the base, or "".
  std::string new_operation(const GitState& start, const GitState& target) const;

 private:
  std::string ask_setting(const char* key) const;
  std::optional<CommitMerger::File> starting_file(const std::string& path) const;

  const ChangeSet& changes_;
  const ChangedRepository& repository_;
};

}  // namespace stockade::engine

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "engine/git/merged_tree.h"

namespace stockade::engine {

// Merges commits and indexes in a scratch repository, which must outlive this object.
class CommitMerger {
 public:
  struct File {
    std::string mode;  // As git writes it.
    std::string bytes;
  };
  // Returns a file as it was in the working tree at the start, or nothing if it was not there.
  using StartingFile = std::function<std::optional<File>(const std::string& path)>;
  using Entries = Repository::Entries;

  CommitMerger(const Repository& scratch, StartingFile starting_file)
      : scratch_(scratch), starting_file_(std::move(starting_file)) {}

  std::string tree_of(const std::string& commit) const;
  // Returns a child of `parent`, or with "" a first commit, that has these entries changed.
  std::string commit_with(const std::string& parent, const Entries& entries) const;

  // Merges two commits as if `base` were the parent of both.
  MergedTree merge_from(const std::string& base, const std::string& ours,
                        const std::string& theirs) const;
  // Both sides began with the edits that were uncommitted at the start. So this merges the paths in
  // conflict again, from the files as they were then. Returns `merged` unless that settles all.
  MergedTree with_starting_edits(MergedTree merged, const std::string& base,
                                 const std::string& ours, const std::string& theirs) const;

 private:
  std::string import_commit(const std::string& parent, const std::string& commands) const;

  const Repository& scratch_;
  StartingFile starting_file_;
};

}  // namespace stockade::engine

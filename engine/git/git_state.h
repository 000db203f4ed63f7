#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/git/index_listing.h"

namespace stockade::engine {

// One part of a repository that differs between two states. "" means that the part is absent.
struct GitChange {
  std::string key;
  std::string from;
  std::string to;
  bool is_sparse = false;  // An entry of the index whose file a sparse checkout leaves out.

  GitChange reversed() const { return {key, to, from, is_sparse}; }
};

// All of a repository that an apply carries, other than objects, as a value for each key:
//
//   refs/...     an object's id
//   HEAD         "ref: " and the name of a branch, or a commit's id
//   checked-out  the id of the commit that HEAD leads to. It is never written
//   stash/ID     that stash's message
//   *_HEAD       the commit that is being picked or reverted, where a reftable holds that mark
//   index/PATH   "MODE ID STAGE" for each stage, with commas between
struct GitState {
  static constexpr const char* kHead = "HEAD";
  static constexpr const char* kCheckedOut = "checked-out";
  static constexpr std::string_view kSymbolic = "ref: ";
  static constexpr std::string_view kBranches = "refs/heads/";
  static constexpr std::string_view kKeptRefs = "refs/stockade/";
  static constexpr std::string_view kStash = "stash/";
  static constexpr std::string_view kIndex = "index/";

  std::shared_ptr<const IndexListing> index = std::make_shared<IndexListing>();
  std::map<std::string, std::string> values;  // All else, and entries that take the place of those.
  std::vector<std::string> stashes;           // Their keys, the newest first.
  std::set<std::string> used_elsewhere;       // The branches that other worktrees have checked out.
  std::string warnings;                       // What git said of refs that it could not read.

  std::string operator[](const std::string& key) const;
  void set(const std::string& key, const std::string& value) { values[key] = value; }
  std::string branch() const;          // The key that a commit moves: a branch's name, or kHead.
  std::string operation() const;       // The first key that is_operation_ref(), or "".
  std::set<std::string> tips() const;  // The objects that the refs, HEAD and the stashes name.
};

// Leaves out what is no work of a task's: remote-tracking branches and the refs that applies keep.
// Stashes come oldest first.
std::vector<GitChange> changes_between(const GitState& from, const GitState& to);

// Returns the object that a ref, a detached HEAD or a stash with this value names, or "".
std::string tip_of(const std::string& key, const std::string& value);
// Returns the objects that the result of a change needs.
std::vector<std::string> objects_of(const GitChange& change);
std::set<std::string> objects_of(const std::vector<GitChange>& changes);
bool is_operation_ref(std::string_view key);
bool is_in_index(const GitChange& change);
std::string key_in_index(const std::string& path);
std::string path_in_index(const std::string& key);
bool is_unmerged(const std::string& index_value);
bool is_submodule(std::string_view index_value);

}  // namespace stockade::engine

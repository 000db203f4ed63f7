#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/git/repository.h"
#include "store/layers/view.h"

namespace stockade::engine {

// What git must be told before it can read a repository's objects and refs.
struct RepositoryFormat {
  bool is_sha256 = false;
  bool has_reftable = false;
  bool is_partial = false;  // A partial clone, which lacks some files.
};

// Where a repository is in a view. The two differ in a linked worktree.
struct RepositoryPlace {
  std::string own;     // Holds HEAD and the index.
  std::string common;  // Holds the objects and refs.
};

// A new repository in a scratch directory, whose settings are Stockade's. It can be given the refs,
// index and objects of a repository in a task's layers. So git reads a task's data without opening
// the task's repository, and meets none of its settings, hooks, links or pipes.
class ScratchRepository : public Repository {
 public:
  // Makes `directory`, with the caller's rights.
  ScratchRepository(const HostGit& git, Caller caller, const std::string& directory,
                    const RepositoryFormat& format = {}, bool is_linked = false);

  const RepositoryFormat& repository_format() const { return format_; }
  const std::string& common_directory() const { return common_; }
  std::string objects_directory() const { return common_ + "/objects"; }

  // Copies the refs, HEAD, the stashes and the index.
  void copy_state(const store::View& view, const RepositoryPlace& place);
  // Copies the objects of the view's own layers, less those that `other` has, and reads those of
  // its base where they are. Both throw once 8 GiB have been copied.
  void add_objects(const store::View& view, const RepositoryPlace& place,
                   const store::View* other = nullptr);
  void borrow_objects(const std::string& objects_directory) const;
  void borrow_objects(const ScratchRepository& other);
  void add_shallow_commits(std::string_view lines) const;
  // Gives git the .gitattributes of a directory.
  void set_attributes(const std::string& directory, std::string_view text) const;

  // Sends `target` the objects that `wanted` lead to and `known` do not. Git there checks each as
  // it would one from an untrusted remote. Throws if they take more than 2 GiB.
  void send_objects(const std::set<std::string>& wanted, const std::set<std::string>& known,
                    const Repository& target) const;

  // The entries of a git directory that copy_state() copies, but for a split index's second file.
  static constexpr std::string_view kCommonState = "refs packed-refs reftable logs/refs/stash";
  static constexpr std::string_view kOwnState = "HEAD index reftable";

 private:
  void append(const std::string& path, std::string_view text) const;
  void copy_files(const store::View& view, const store::Node& node, const std::string& to,
                  int depth = 0);
  void link_objects(const store::Node::Part& part, const std::set<std::string>& names);

  Caller caller_;
  RepositoryFormat format_;
  std::string common_;
  std::vector<Fd> layers_;
  uint64_t copied_bytes_ = 0;
};

// Lets a command that walks objects pass over those that a partial clone's remote has.
Repository::Words allowing_promised(Repository::Words words);

// Returns a small file's text, or "" if the view has no such file.
std::string text_in(const store::View& view, const std::string& path);

}  // namespace stockade::engine

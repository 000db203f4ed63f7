#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"
#include "engine/git/git_state.h"
#include "engine/git/host_git.h"

namespace stockade::engine {

// One repository, in which the host's git runs its plumbing without the user's settings. The
// HostGit must outlive this object.
class Repository {
 public:
  using Words = std::vector<std::string>;
  using Entries = std::map<std::string, std::string>;  // By path, as an index has them in GitState.

  Repository(const HostGit& git, std::string work_tree, std::string git_directory,
             HostGit::Access access)
      : git_(&git),
        work_tree_(std::move(work_tree)),
        git_directory_(std::move(git_directory)),
        access_(std::move(access)) {}

  const std::string& work_tree() const { return work_tree_; }
  const std::string& git_directory() const { return git_directory_; }
  void inherit(int fd) { access_.inherited.push_back(fd); }

  HostGit::Outcome try_run(const Words& arguments, std::optional<int> input = {},
                           std::optional<int> output = {}) const;
  // Returns the command's output. If the command fails, throws "git could not ACTION".
  std::string run(std::string_view action, const Words& arguments,
                  std::string_view input = {}) const;
  // Like run(), for a command that prints one line.
  std::string line_of(std::string_view action, const Words& arguments,
                      std::string_view input = {}) const;

  GitState read_refs() const;  // All of the state but the index.
  GitState read_state() const;
  // Reading the index takes longest, so these two let it run beside other work.
  HostGit::Job begin_reading_index() const;
  static void take_index(HostGit::Job& job, GitState& state);
  // Returns a text that changes whenever git writes HEAD or the index.
  std::string stamp() const;
  // Returns false if either commit is missing.
  bool is_ancestor(const std::string& older, const std::string& newer) const;
  std::string merge_base(const std::string& one, const std::string& other) const;  // Or "".
  std::set<std::string> present_among(const std::set<std::string>& ids) const;
  // Returns at least those of `paths` that a commit has. The commit "" has none.
  Entries entries_in(const std::string& commit, const std::set<std::string>& paths) const;
  Entries entries_changed(const std::string& from, const std::string& to) const;
  std::map<std::string, std::string> read_blobs(const std::set<std::string>& ids) const;

 private:
  HostGit::Job begin(const Words& arguments, std::optional<int> input = {},
                     std::optional<int> output = {}) const;
  void list_refs(GitState& state) const;
  void read_head(GitState& state) const;
  void read_stashes(GitState& state) const;

  const HostGit* git_;
  std::string work_tree_;
  std::string git_directory_;
  HostGit::Access access_;
};

// Returns the input of a command that walks from `wanted`, and stops at what `known` lead to.
std::string revisions_text(const std::set<std::string>& wanted, const std::set<std::string>& known);
// Quotes a path for git fast-import.
std::string quoted_for_import(std::string_view path);

}  // namespace stockade::engine

#pragma once

#include <string>
#include <vector>

#include "engine/git/repository.h"

namespace stockade::engine {

// Makes changes to a repository whose objects are there already, and can take them back. Each step
// is one of git's own, and so is whole or not made at all.
class RepositoryWriter {
 public:
  // What the repository was like when the changes were planned.
  struct Expected {
    std::string stamp;  // Taken before it was read.
    std::string head;
  };

  // `reason` goes in the reflogs.
  RepositoryWriter(Repository repository, std::vector<GitChange> changes, Expected expected,
                   std::string reason)
      : repository_(std::move(repository)),
        changes_(std::move(changes)),
        expected_(std::move(expected)),
        reason_(std::move(reason)) {}

  // Returns a key that no longer has the value which its change starts from, or "".
  std::string find_changed() const;
  // Call these two in order. Git may run the user's filters as it writes the index. So write that
  // before any file, while the attributes are still the user's.
  void write_index();
  void write_refs();
  void undo();
  // Has git look at the files of the written entries. Until then, some commands take them for
  // changed.
  void refresh_index() const;

 private:
  void step(std::vector<GitChange> changes);
  void write(const std::vector<GitChange>& changes) const;
  void write_entries(const std::vector<GitChange>& changes) const;
  void write_transaction(const std::vector<GitChange>& changes) const;
  void write_head(const GitChange& change) const;
  void write_stash(const GitChange& change) const;

  Repository repository_;
  std::vector<GitChange> changes_;
  Expected expected_;
  std::string reason_;
  std::vector<std::vector<GitChange>> done_;
};

}  // namespace stockade::engine

#pragma once

#include <string>
#include <vector>

#include "engine/git/repository.h"

namespace stockade::engine {

// Makes changes to a repository whose objects are there already, and can take them back. Each step
// is one of git's own, and so is whole or not made at all.
class RepositoryWriter {
 public:
  // `reason` goes in the reflogs. `head` is what HEAD is expected to be.
  RepositoryWriter(Repository repository, std::vector<GitChange> changes, std::string head,
                   std::string reason)
      : repository_(std::move(repository)),
        changes_(std::move(changes)),
        head_(std::move(head)),
        reason_(std::move(reason)) {}

  const Repository& repository() const { return repository_; }

  // Returns a key that no longer has the value which its change starts from, or "".
  std::string find_changed() const;
  // Call these two in order. Git may run the user's filters as it writes the index. So write that
  // before any file, while the attributes are still the user's.
  void write_index();
  void write_refs();
  void undo();

 private:
  void step(std::vector<GitChange> changes);
  void write(const std::vector<GitChange>& changes) const;
  void write_entries(const std::vector<GitChange>& changes) const;
  void write_transaction(const std::vector<GitChange>& changes) const;
  void write_head(const GitChange& change) const;
  void write_stash(const GitChange& change) const;

  Repository repository_;
  std::vector<GitChange> changes_;
  std::string head_;
  std::string reason_;
  std::vector<std::vector<GitChange>> done_;
};

}  // namespace stockade::engine

#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"
#include "engine/git/scratch_repository.h"
#include "engine/scratch_directory.h"

namespace stockade::engine {

// Has the host's git merge two trees that have a common base, with its detection of renames. It
// works in a scratch repository, so the files need not be in any repository and no setting counts.
class TreeMerger {
 public:
  enum Side : uint8_t { kBase, kHost, kTask };
  enum class Kind : uint8_t { kFile, kProgram, kLink };

  struct Blob {
    Kind kind;
    std::string id;

    bool operator==(const Blob&) const = default;
  };
  using Tree = std::map<std::string, Blob>;  // By path.

  struct Result {
    Tree host;
    Tree task;
    Tree merged;  // Text that is in conflict has markers.
    // Git's words for each path that is in conflict, or "" if only its content is.
    std::map<std::string, std::string> conflicts;
  };

  // `git` must outlive this object. Git's markers and messages call the last two sides by `labels`.
  TreeMerger(const Context& context, const Caller& caller, const HostGit& git,
             const std::array<std::string, 2>& labels);

  // Puts a file, or a link's target, at one path of each of `sides`.
  void add(const std::vector<Side>& sides, const std::string& path, Kind kind,
           std::string_view bytes);
  const ScratchRepository& repository() const { return repository_; }

  // Call it once, after everything has been added. Throws if git is missing or older than 2.38.
  Result merge();

 private:
  struct Added {
    Kind kind;
    size_t mark;
  };

  std::vector<std::string> import();
  Tree list(const std::string& tree) const;

  const std::array<std::string, 3> branches_;
  const ScratchDirectory scratch_;
  const ScratchRepository repository_;
  Fd stream_;  // The input of git fast-import.
  size_t marks_ = 0;
  std::array<std::map<std::string, Added>, 3> sides_;
};

}  // namespace stockade::engine

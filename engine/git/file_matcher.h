#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "engine/git/scratch_repository.h"

namespace stockade::engine {

// Tells whether files of a working tree have what git stores for them. It knows LFS and line
// endings, and runs no filter, so a file that another filter changes never matches.
class FileMatcher {
 public:
  enum class Match : uint8_t { kNo, kYes, kWithOtherLineEndings };

  // `repository` has the attributes, and must outlive this object. `has_autocrlf` is asked only if
  // a file differs by its line endings. `paths` are all that will be asked about.
  FileMatcher(const ScratchRepository& repository, std::set<std::string> paths,
              std::function<bool()> has_autocrlf)
      : repository_(repository), paths_(std::move(paths)), has_autocrlf_(std::move(has_autocrlf)) {}

  // `entry` is as an index has it in GitState. "" matches only a missing file. A submodule's entry
  // matches any directory.
  Match match(const store::View& view, const std::optional<store::Node>& node,
              const std::string& path, const std::string& entry);

 private:
  std::string id_of(std::string_view bytes) const;
  bool converts_line_endings(const std::string& path);

  const ScratchRepository& repository_;
  std::set<std::string> paths_;
  std::function<bool()> has_autocrlf_;
  std::optional<std::set<std::string>> converted_;
};

inline constexpr std::string_view kLfsPointerLead = "version https://git-lfs.github.com/spec/v1\n";

}  // namespace stockade::engine

#pragma once

#include <string>
#include <vector>

namespace stockade::engine {

// The patterns of a .dockerignore, or of COPY --exclude. The last one that matches a path or one of
// its parents decides.
class IgnorePatterns {
 public:
  IgnorePatterns() = default;
  explicit IgnorePatterns(const std::vector<std::string_view>& lines);

  bool ignores(const std::string& path) const;
  // Whether something beneath an ignored directory may be taken all the same.
  bool may_spare_within(const std::string& directory) const;

 private:
  struct Pattern {
    std::string text;
    bool is_exception;
  };
  std::vector<Pattern> patterns_;
};

}  // namespace stockade::engine

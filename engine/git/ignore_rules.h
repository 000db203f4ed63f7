#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::engine {

// The rules of one .gitignore file. Patterns are matched by base/glob.h.
class IgnoreRules {
 public:
  explicit IgnoreRules(std::string_view text = {});

  // Returns whether the last rule that matches ignores the path, or nothing if no rule matches.
  // `path` is relative to the directory of the .gitignore.
  std::optional<bool> ignores(std::string_view path, bool is_directory) const;

 private:
  struct Rule {
    std::string pattern;
    bool is_negated;
    bool only_directories;
  };
  std::vector<Rule> rules_;
};

}  // namespace stockade::engine

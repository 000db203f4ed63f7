#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::engine {

// The lines of one .gitignore.
class IgnoreRules {
 public:
  explicit IgnoreRules(std::string_view text = {});

  // What the last rule that matches says; empty if none does. `path` is relative to the file.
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

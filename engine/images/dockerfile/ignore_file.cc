#include "engine/images/dockerfile/ignore_file.h"

#include <algorithm>

#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {

IgnorePatterns::IgnorePatterns(const std::vector<std::string_view>& lines) {
  for (std::string_view line : lines) {
    if (line.starts_with('#')) continue;
    line = trim(line);
    const bool is_exception = line.starts_with('!');
    std::string text =
        normal_path("/" + std::string(trim(line.substr(is_exception ? 1 : 0)))).substr(1);
    // To Docker, "**.log" is any path with that ending.
    if (text.starts_with("**") && text.size() > 2 && text[2] != '/') text.insert(2, "/*");
    if (!text.empty()) patterns_.push_back({std::move(text), is_exception});
  }
}

bool IgnorePatterns::ignores(const std::string& path) const {
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    for (std::string above = path; !above.empty(); above = parent_path(above)) {
      if (matches(pattern->text, above)) return !pattern->is_exception;
    }
  }
  return false;
}

bool IgnorePatterns::may_spare_within(const std::string& directory) const {
  return std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
    const std::string fixed = pattern.text.substr(0, pattern.text.find_first_of("*?[\\"));
    return pattern.is_exception &&
           (fixed.starts_with(directory + "/") || (directory + "/").starts_with(fixed));
  });
}

}  // namespace stockade::engine

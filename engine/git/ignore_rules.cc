#include "engine/git/ignore_rules.h"

#include "base/glob.h"
#include "base/text.h"

namespace stockade::engine {

IgnoreRules::IgnoreRules(std::string_view text) {
  constexpr size_t kMostRules = 10'000;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  for (std::string_view line : split(text, '\n')) {
    while (line.ends_with('\r') || (line.ends_with(' ') && !line.ends_with("\\ ")))
      line.remove_suffix(1);
    if (line.starts_with('#') || rules_.size() == kMostRules) continue;
    const bool is_negated = line.starts_with('!');
    if (is_negated) line.remove_prefix(1);
    const bool only_directories = line.ends_with('/');
    if (only_directories) line.remove_suffix(1);
    if (line.empty()) continue;
    const bool is_anchored = line.find('/') != std::string_view::npos;
    rules_.push_back(
        {(is_anchored ? "" : "**/") + std::string(line), is_negated, only_directories});
  }
}

std::optional<bool> IgnoreRules::ignores(std::string_view path, bool is_directory) const {
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((is_directory || !rule->only_directories) && matches(rule->pattern, path))
      return !rule->is_negated;
  }
  return std::nullopt;
}

}  // namespace stockade::engine

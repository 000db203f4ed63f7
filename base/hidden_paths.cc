#include "base/hidden_paths.h"

#include "base/path.h"

namespace stockade {

Value to_value(const HiddenPaths& hidden) {
  Value paths = Object{};
  for (const auto& [path, extent] : hidden)
    paths.add(path, extent == Hide::kWhole ? "whole" : "contents");
  return paths;
}

HiddenPaths hidden_paths_from(const Value& value) {
  HiddenPaths hidden;
  for (const auto& [path, extent] : value.members())
    hidden[path] = extent.text() == "whole" ? Hide::kWhole : Hide::kContents;
  return hidden;
}

bool is_hidden(const HiddenPaths& hidden, const std::string& path) {
  if (const auto own = hidden.find(path); own != hidden.end() && own->second == Hide::kWhole) {
    return true;
  }
  for (std::string above = path; above != "/" && !above.empty();) {
    above = parent_path(above);
    if (hidden.contains(above)) return true;
  }
  return false;
}

HiddenPaths hidden_within(const HiddenPaths& hidden, const std::string& directory) {
  HiddenPaths within;
  for (const auto& [path, extent] : hidden) {
    const std::optional<std::string> rest = directory.empty() ? path : path_within(path, directory);
    // A parent sorts before its children.
    if (rest && !is_hidden(within, *rest)) within[*rest] = extent;
  }
  return within;
}

}  // namespace stockade

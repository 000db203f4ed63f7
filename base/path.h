#pragma once

#include <optional>
#include <string>
#include <string_view>

// Paths as text. Nothing here touches a file system.
namespace stockade {

// Without ".", "..", doubled slashes or a final slash.
std::string normal_path(std::string_view path);
// `path` if it is absolute, `base` if it is empty, else `path` under `base`.
std::string join_path(std::string_view base, std::string_view path);
std::string parent_path(std::string_view path);
std::string base_name(std::string_view path);
// What leads from `root` down to `path`: "" if they are equal, nothing if `path` is elsewhere.
std::optional<std::string> path_within(std::string_view path, std::string_view root);

}  // namespace stockade

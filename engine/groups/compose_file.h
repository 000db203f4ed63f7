#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/groups/interpolation.h"

namespace stockade::engine {

// What compose files come to together, with every include, `extends` and variable resolved. The
// tables have the form of compose_keys.h.
struct ComposeProject {
  static constexpr size_t kMostServices = 64;

  struct Request {
    std::vector<std::string> files;  // Absolute. Each is laid over those before it.
    std::optional<std::string> name;
    std::set<std::string> profiles;
    std::optional<std::string> env_file;  // In place of the folder's .env.
    std::string home;
    VariableLookup variables;  // The caller's.
    // Returns the clean text of a file, or nothing if there is none. `key` is the one that names
    // the file, or "" if the caller does.
    std::function<std::optional<std::string>(const std::string& path, const std::string& key)> read;
  };

  std::string name;
  std::string directory;
  // By kind: "services", "networks", "volumes", "secrets" and "configs". A secret or a config that
  // a variable gives has it as its "content".
  Value tables;

  // Throws at whatever is malformed or not supported, and names its key.
  static ComposeProject load(const Request& request);
};

}  // namespace stockade::engine

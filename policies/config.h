#pragma once

#include <string>

namespace stockade {

// The operator's settings: config.toml.
struct Config {
  std::string cgroup_parent;

  // The defaults, if there is no such file.
  static Config load(const std::string& directory);
};

}  // namespace stockade

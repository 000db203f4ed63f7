#pragma once

#include <string>

#include "common/requests.h"

namespace stockade {

// The operator's settings: config.toml.
struct Config {
  std::string cgroup_parent;
  Retention retention;

  // The defaults, if there is no such file.
  static Config load(const std::string& directory);
};

}  // namespace stockade

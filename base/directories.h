#pragma once

#include <string>

namespace stockade {

// The directories in which Stockade keeps its own files. No task may see either.
struct Home {
  std::string state;   // Tasks, images, volumes and the signing key.
  std::string config;  // Holds config.toml.
  std::string own;     // If `state` is one that the launcher keeps, the user's own state directory.

  // Returns where to keep what no supervisor uses, such as approvals and evaluations.
  const std::string& local() const { return own.empty() ? state : own; }

  // Returns the default directories of a user, which environment variables may override.
  static Home under(const std::string& home_directory) {
    return {home_directory + "/.local/state/stockade", home_directory + "/.config/stockade"};
  }
};

}  // namespace stockade

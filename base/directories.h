#pragma once

#include <string>

namespace stockade {

// Where Stockade keeps its own files. No task may see either directory.
struct Home {
  std::string state;
  std::string config;

  // Where they are when no variable says otherwise.
  static Home under(const std::string& home_directory) {
    return {home_directory + "/.local/state/stockade", home_directory + "/.config/stockade"};
  }
};

}  // namespace stockade

#pragma once

#include <string>
#include <utility>
#include <vector>

namespace stockade::policies {

// The policy that a caller asks for, before any file is read: policies to merge in order, and then
// single keys to set over them.
struct PolicyChoice {
  // A setting replaces a key's value, or adds to its list or table, as the key's flag does.
  struct Setting {
    std::string key;   // With its section, as "limits.time".
    std::string text;  // As it would follow the flag, or "true" for a switch.
  };

  std::vector<std::string> files;  // Paths, or names of shipped policies.
  std::vector<Setting> settings;

  void set(std::string key, std::string text) {
    settings.push_back({std::move(key), std::move(text)});
  }
};

}  // namespace stockade::policies

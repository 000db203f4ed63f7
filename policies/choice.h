#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/value.h"

namespace stockade::policies {

// The policy that a caller asks for, before any file is read: policies to merge in order, and then
// single keys to set over them.
struct PolicyChoice {
  // A setting replaces a key's value, or adds to its list or table, as the key's flag does.
  struct Setting {
    std::string key;   // With its section, as "limits.time".
    std::string text;  // As it would follow the flag, or "true" for a switch.
  };

  // A policy that is parsed already, such as a table of config.toml. `name` is for errors, and the
  // paths in its `extends` are relative to it.
  struct Document {
    std::string name;
    Value value;
  };

  std::vector<std::string> files;  // Paths, or names of shipped policies.
  std::vector<Setting> settings;
  std::vector<Document> documents;  // These are merged before the files.

  void set(std::string key, std::string text) {
    settings.push_back({std::move(key), std::move(text)});
  }
};

}  // namespace stockade::policies

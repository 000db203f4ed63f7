#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/value.h"

namespace stockade::policies {

// A key that a table may have, and what to do with its value.
struct Field {
  std::string key;
  std::function<void(const Value&)> read;
  bool is_table = false;  // Its reader places its own errors.
};

Field text_field(std::string key, std::string& text);

// Where a table is, for errors. With no file, they say only the key.
struct Place {
  std::string file;
  std::string path;

  Place operator/(const std::string& key) const {
    return {file, path.empty() ? key : path + "." + key};
  }
  std::string of(const Value& value) const;
};

// Any other key is an error.
void read_table(const Value& table, const Place& place, const std::vector<Field>& fields);
// For a table whose keys the user chooses.
const Object& members_at(const Value& table, const Place& place);

}  // namespace stockade::policies

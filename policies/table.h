#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/value.h"

// Reads a table of a user's file by a list of its allowed keys, with errors that say where the
// fault is.
namespace stockade::policies {

// A key that a table may have, and what to do with its value.
struct Field {
  std::string key;
  std::function<void(const Value&)> read;
  bool is_table = false;  // `read` puts the place in its own errors.
};

// Returns a Field that stores a string in `text`.
Field text_field(std::string key, std::string& text);

// Where a table is, for errors: a file, and the dotted keys that lead to the table. `file` may be
// empty.
struct Place {
  std::string file;
  std::string path;

  Place operator/(const std::string& key) const {
    return {file, path.empty() ? key : path + "." + key};
  }
  // Returns "FILE:LINE: PATH" for a value at this place, or only the path if there is no file.
  std::string of(const Value& value) const;
};

// Calls the matching Field for each member of `table`. Throws if a key has no Field.
void read_table(const Value& table, const Place& place, const std::vector<Field>& fields);
// Returns the members of a table whose keys the user chooses. Throws if `table` is not a table.
const Object& members_at(const Value& table, const Place& place);

}  // namespace stockade::policies

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policies/table.h"

namespace stockade::policies {

// Describes what one value in a harness's file may be. The Form of a table holds a Form for each of
// the table's keys.
struct Form {
  enum class Type : uint8_t {
    kText,
    kPattern,  // A regular expression.
    kChoice,
    kFlag,
    kCount,
    kNumber,
    kDuration,  // Becomes a number of milliseconds.
    kSize,
    kWords,  // A list of strings.
    kSet,    // A list of strings whose order means nothing.
    kAny,
    kTable,
    kList,   // A list of tables.
    kNamed,  // A table of tables, under names that the user chooses.
  };

  std::string key;
  Type type;
  Value fallback;  // The default. If it is null, an absent key stays null.
  std::vector<Form> members;
  std::string_view choices;  // The allowed words, separated by spaces. Empty allows any.
  bool is_required = false;

  // Checks `value`, and returns its canonical spelling: keys sorted, and defaults left out. An
  // error begins with `place`.
  Value canonical(const Value& value, const Place& place) const;
  // Returns a canonical value with the defaults put back.
  Value completed(const Value& value) const;
};

// Returns `value` with the keys of every table in order.
Value sorted(const Value& value);
// Returns whether two values are equal, whatever the order of their keys.
bool is_same(const Value& one, const Value& other);
// Throws unless `pattern` is a regular expression that RE2 accepts.
void check_pattern(const std::string& pattern);

}  // namespace stockade::policies

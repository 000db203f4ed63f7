#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policies/table.h"

namespace stockade::policies {

// What one value of a definition may be.
struct Form {
  enum class Type : uint8_t {
    kText,
    kPattern,  // A regular expression.
    kChoice,
    kFlag,
    kCount,
    kNumber,
    kDuration,  // Comes out in milliseconds.
    kSize,
    kWords,
    kSet,  // Words whose order means nothing.
    kAny,
    kTable,
    kList,   // Of tables.
    kNamed,  // Tables, under names of the user's choosing.
  };

  std::string key;
  Type type;
  Value fallback;  // Null: it may be absent.
  std::vector<Form> members;
  std::string_view choices;
  bool is_required = false;

  // Checks it, and spells it in the one way: sorted, and with no default.
  Value canonical(const Value& value, const Place& place) const;
  // A canonical one, with the defaults put back.
  Value completed(const Value& value) const;
};

Value sorted(const Value& value);
bool is_same(const Value& one, const Value& other);  // Whatever the order of their keys.
void check_pattern(const std::string& pattern);

}  // namespace stockade::policies

#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/value.h"

// Selects and changes parts of a settings file. A key path is patterns that are joined by "/".
namespace stockade::engine {

// Text that stands for one whole key, in a key path or in what is laid over a document.
using KeyNames = std::map<std::string, std::string>;

// Returns only what the key paths lead to.
Value keeping_only(const Value& document, const std::vector<std::string>& paths,
                   const KeyNames& names);
// Replaces each value that the key path leads to. If `change` returns null, the key is removed.
Value changed_at(const Value& document, const std::string& path, const KeyNames& names,
                 const std::function<Value(const Value&)>& change);
// Lays one document over another. Tables are merged. With `adds_to_lists`, so are lists.
Value overlaid(Value under, const Value& over, const KeyNames& names = {},
               bool adds_to_lists = false);

}  // namespace stockade::engine

#include "engine/agents/documents.h"

#include <fnmatch.h>

#include <algorithm>

#include "policies/harness/form.h"

namespace stockade::engine {
namespace {

// Returns the rest of the key path if its first step matches the key.
std::optional<std::string> after_key(const std::string& path, const std::string& key,
                                     const KeyNames& names) {
  const size_t slash = path.find('/');
  const std::string step = path.substr(0, slash);
  if (names.contains(step) ? names.at(step) != key : fnmatch(step.c_str(), key.c_str(), 0) != 0)
    return std::nullopt;
  return slash == std::string::npos ? "" : path.substr(slash + 1);
}

}  // namespace

Value keeping_only(const Value& document, const std::vector<std::string>& paths,
                   const KeyNames& names) {
  Value kept = Object{};
  for (const auto& [key, value] : document.members()) {
    std::vector<std::string> rests;
    for (const std::string& path : paths) {
      if (std::optional<std::string> rest = after_key(path, key, names))
        rests.push_back(std::move(*rest));
    }
    if (std::ranges::count(rests, "") > 0) {
      kept.add(key, value);
    } else if (!rests.empty() && value.is<Object>()) {
      kept.add(key, keeping_only(value, rests, names));
    }
  }
  return kept;
}

Value changed_at(const Value& document, const std::string& path, const KeyNames& names,
                 const std::function<Value(const Value&)>& change) {
  if (!document.is<Object>()) return document;
  Value changed = Object{};
  for (const auto& [key, value] : document.members()) {
    const std::optional<std::string> rest = after_key(path, key, names);
    Value now = !rest           ? value
                : rest->empty() ? change(value)
                                : changed_at(value, *rest, names, change);
    if (!rest || !now.is_null()) changed.add(key, std::move(now));
  }
  return changed;
}

Value overlaid(Value under, const Value& over, const KeyNames& names, bool adds_to_lists) {
  if (adds_to_lists && over.is<Value::Array>() && under.is<Value::Array>()) {
    for (const Value& item : over.items()) {
      const auto is_it = [&](const Value& other) { return policies::is_same(item, other); };
      if (std::ranges::none_of(under.items(), is_it)) under.push(item);
    }
    return under;
  }
  if (!over.is<Object>()) return over;
  if (!under.is<Object>()) under = Object{};
  for (const auto& [written, value] : over.members()) {
    const std::string& key = names.contains(written) ? names.at(written) : written;
    under.set(key, overlaid(under[key], value, names, adds_to_lists));
  }
  return under;
}

}  // namespace stockade::engine

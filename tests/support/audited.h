#pragma once

#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {

// The first entry of one of an audit's lists whose `key` is `text`; null if there is none.
inline Value entry_of(const Value& list, const char* key, const std::string& text) {
  for (const Value& entry : list.items()) {
    if (entry[key].text() == text) return entry;
  }
  return {};
}

// As "read,write"; empty if the audit does not have the file.
inline std::string access_to(const Value& audit, const std::string& path) {
  const Value entry = entry_of(audit["files"], "path", path);
  return entry.is_null() ? "" : join(entry["access"].texts(), ",");
}

}  // namespace stockade::test

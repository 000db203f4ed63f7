#pragma once

#include <cstdlib>
#include <map>
#include <string_view>

#include "base/error.h"

namespace stockade::test {

// Parsers of untrusted bytes, by name. One may say no with an Error. Anything else is a finding.
using Targets = std::map<std::string_view, void (*)(std::string_view)>;
Targets file_targets();
Targets stream_targets();

inline void need(bool holds) {
  if (!holds) std::abort();
}

// False if the parser says no.
inline bool feed(std::string_view target, std::string_view bytes) {
  static const Targets files = file_targets();
  static const Targets streams = stream_targets();
  try {
    const auto& targets = files.contains(target) ? files : streams;
    targets.at(target)(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace stockade::test

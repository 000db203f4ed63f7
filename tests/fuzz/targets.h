#pragma once

#include <string_view>

namespace stockade::test {

// Feeds one parser of untrusted bytes. False if it says no, with an Error. Anything else is a
// finding.
bool feed(std::string_view target, std::string_view bytes);

}  // namespace stockade::test

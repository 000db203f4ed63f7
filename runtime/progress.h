#pragma once

#include <string_view>

namespace stockade::runtime {

// Prints progress on stderr, with `lead` before each line. A long text loses its middle.
void show(std::string_view lead, std::string_view text);
void silence_progress();

}  // namespace stockade::runtime

#pragma once

#include <string_view>

namespace stockade::runtime {

// Tells a person what the loop is doing, on stderr. A long text loses its middle.
void show(std::string_view lead, std::string_view text);
void silence_progress();

}  // namespace stockade::runtime

#pragma once

#include <string>
#include <vector>

namespace stockade::policies {

// Splits a command into words as a shell would, but expands nothing. Throws if the command has an
// unquoted shell operator such as "|", is empty, or has an open quote.
std::vector<std::string> words_in(const std::string& command);

// Throws if a word holds a NUL, at which the kernel would cut it short.
void check_command(const std::vector<std::string>& words);

}  // namespace stockade::policies

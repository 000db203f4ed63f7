#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stockade::engine {

using BuildVariables = std::map<std::string, std::string>;

// Expands the variables in a word of a Dockerfile, and removes its quotes and escapes. With
// `keeps_quotes`, as in a here-document, quotes mean nothing. Throws if the result passes 1 MiB.
std::string expand_word(std::string_view word, const BuildVariables& variables, char escape,
                        bool keeps_quotes = false);

}  // namespace stockade::engine

#pragma once

#include <string_view>

#include "base/error.h"

// What Stockade itself says. It goes to stderr, escaped, since much of it quotes a task or a file.
namespace stockade {

void tell(std::string_view news, std::string_view cure = {});
void tell(const Error& error);

// A report, on stdout.
void print(std::string_view text);

}  // namespace stockade

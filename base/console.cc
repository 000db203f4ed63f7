#include "base/console.h"

#include <unistd.h>

#include <cstdio>

#include "base/os/fd.h"
#include "base/text.h"

namespace stockade {

void tell(std::string_view news, std::string_view cure) {
  std::string text = format("stockade: {}\n", printable(news));
  if (!cure.empty()) text += format("  cure: {}\n", printable(cure));
  std::fputs(text.c_str(), stderr);  // If stderr is broken, there is nowhere to say so.
}

void tell(const Error& error) {
  tell(error.what(), error.cure());
}

void print(std::string_view text) {
  write_all(STDOUT_FILENO, text);
}

}  // namespace stockade

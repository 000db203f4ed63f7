// The commands for images need libarchive, and so are a program of their own.

#include <unistd.h>
#include "client/commands.h"
#include "common/error.h"
#include "common/process.h"

namespace stockade {

int command::image(const Invocation& invocation, const Context&) {
  std::vector<std::string> words = invocation.words;
  words.insert(words.begin(), sibling_program("stockade-image"));
  return check(execv(words[0].c_str(), exec_array(words).data()), "execute {}", words[0]);
}

}  // namespace stockade

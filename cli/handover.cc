// Commands that need large libraries are programs of their own, so that a run does not load them.

#include <unistd.h>

#include "base/error.h"
#include "base/os/process.h"
#include "cli/handover.h"

namespace stockade::cli {
namespace {

int become(const char* program, const Invocation& invocation) {
  std::vector<std::string> words = invocation.words;
  words.insert(words.begin(), sibling_program(program));
  return check(execv(words[0].c_str(), exec_array(words).data()), "execute {}", words[0]);
}

}  // namespace

int command::image(const Invocation& invocation, const engine::Context&) {
  return become("stockade-image", invocation);
}

int command::lab(const Invocation& invocation, const engine::Context&) {
  return become("stockade-lab", invocation);
}

}  // namespace stockade::cli

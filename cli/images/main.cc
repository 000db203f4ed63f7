// stockade-image: what `stockade image` and `stockade pack` become; and, in a sandbox, their
// unpacker.

#include "base/console.h"
#include "engine/images/archive/operations.h"
#include "engine/images/archive/unpacker.h"
#include "store/result.h"

int main(int argc, char** argv) {
  using namespace stockade;
  using namespace stockade::cli;
  try {
    const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    if (words.empty()) throw Error("stockade-image is started by stockade");
    if (words[0] == engine::unpacker::kFlag)
      return engine::unpacker::run({words.begin() + 1, words.end()});
    Invocation invocation = parse_command_line(words);
    if (!invocation.subcommand) throw Error("stockade-image is started by stockade");
    const engine::Context context = engine::Context::of_this_process();
    invocation.expand_home(context.caller);
    return (words[0] == "pack" ? engine::pack_harness : engine::manage_images)(invocation, context);
  } catch (...) {
    tell(current_error());
    return store::kExitRefused;
  }
}

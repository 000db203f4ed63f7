// For libFuzzer. $TARGET names the parser.

#include <cstdint>

#include "base/os/caller.h"
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const std::string target = stockade::environment_variable("TARGET");
  stockade::test::feed(target, {reinterpret_cast<const char*>(bytes), size});
  return 0;
}

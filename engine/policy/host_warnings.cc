#include "engine/policy/host_warnings.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/os/fd.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

struct WeakSysctl {
  const char* name;
  const char* weak;  // The setting is weak if its value begins with this.
  const char* effect;
  const char* cure;
};

constexpr auto kWeakSysctls = std::to_array<WeakSysctl>({
    {"kernel.core_pattern", "|",
     "a task that crashes feeds its memory to a program of the host's, which runs as root",
     "set it to a file's name, such as core"},
    {"kernel.core_pattern", "@", "a task that crashes feeds its memory to a server of the host's",
     "set it to a file's name, such as core"},
    {"fs.protected_hardlinks", "0",
     "a task can link to, and so keep, files of a write grant that it cannot read", "set it to 1"},
    {"vm.mmap_min_addr", "0",
     "a task can map address zero, which makes faults of the kernel easier to exploit",
     "set it to 65536"},
    {"kernel.randomize_va_space", "0",
     "the supervisor and the gateway are at addresses that a task can know", "set it to 2"},
});

}  // namespace

std::vector<Error> host_warnings() {
  std::vector<Error> warnings;
  for (const WeakSysctl& setting : kWeakSysctls) {
    std::string path = format("/proc/sys/{}", setting.name);
    std::ranges::replace(path, '.', '/');
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));  // Only root may read some.
    const std::string value(trim(file ? read_all(file.get()) : ""));
    if (value.starts_with(setting.weak))
      warnings.emplace_back(format("{} is {}, so {}", setting.name, value, setting.effect),
                            format("with sysctl, {}", setting.cure));
  }
  return warnings;
}

}  // namespace stockade::engine

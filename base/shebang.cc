#include "base/shebang.h"

#include <fcntl.h>
#include <linux/binfmts.h>
#include <unistd.h>

#include <array>

#include "base/os/fd.h"

namespace stockade {

std::optional<Error> crlf_fault(const std::string& name, std::string_view start) {
  if (!start.starts_with("#!") || !start.substr(0, start.find('\n')).ends_with('\r')) return {};
  return Error(format("the #! line of {} ends in CRLF, so it cannot be executed", name),
               "save it with LF line endings");
}

std::optional<Error> crlf_fault_at(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, BINPRM_BUF_SIZE> start;
  const ssize_t size = pread(file.get(), start.data(), start.size(), 0);
  return size > 0 ? crlf_fault(path, {start.data(), static_cast<size_t>(size)}) : std::nullopt;
}

}  // namespace stockade

#include "base/os/broker_client.h"

#include <unistd.h>

namespace stockade {

uid_t owner_of_state() {
  return deputy() ? 0 : geteuid();
}

Fd open_setting(const std::string& path) {
  return deputy() ? deputy()->ask("setting", {{"path", path}}, {}).take_fd(0)
                  : open_at(AT_FDCWD, path, O_RDONLY | O_NOCTTY);
}

Fd open_setting_if_present(const std::string& path) try {
  return open_setting(path);
} catch (const Error& error) {
  if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
  return {};
}

}  // namespace stockade

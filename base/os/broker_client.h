#pragma once

#include "base/os/channel.h"

namespace stockade {

// In a worker of the service that has no root, the way to its monitor, which acts for it in the
// state directory. The functions that open, replace and remove files turn to it by themselves.
class BrokerClient {
 public:
  virtual ~BrokerClient() = default;

  // Throws what the monitor refuses with.
  virtual Message ask(std::string_view request, Object body, const std::vector<int>& fds) = 0;
  // `own_attempt`, and what this returns, are as openat's results.
  virtual long open(long own_attempt, int directory, const std::string& path, int flags) = 0;
  // These two throw if the directory is not one that the monitor opened.
  virtual void replace(int directory, const std::string& name, std::string_view bytes) = 0;
  virtual void remove(int directory, const std::string& name) = 0;
};

// Null in every other process.
inline BrokerClient*& deputy() {
  static BrokerClient* one = nullptr;
  return one;
}

inline long or_by_deputy(long own_attempt, int directory, const std::string& path, int flags) {
  return deputy() ? deputy()->open(own_attempt, directory, path, flags) : own_attempt;
}

// Whose the state directory is.
uid_t owner_of_state();
// A file that the operator's settings name, or config.toml itself.
Fd open_setting(const std::string& path);
Fd open_setting_if_present(const std::string& path);

}  // namespace stockade

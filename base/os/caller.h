#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/value.h"

namespace stockade {

// The person on whose behalf Stockade runs: the real user, or the one behind sudo.
struct Caller {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string name;  // Empty without an entry in /etc/passwd.
  std::string home;
  std::string directory;  // The working directory.

  static Caller of_this_process();
  // By a name of /etc/passwd, or any uid. Its working directory is "/".
  static Caller named(const std::string& user);
  static Caller from(const Value& value);
  Value to_value() const;

  // `path` made absolute and normal, with a leading "~" standing for the home directory.
  std::string expand(std::string_view path) const;
};

// While one lives, this thread opens files with the caller's rights instead of root's.
class AsCaller {
 public:
  explicit AsCaller(const Caller& caller);
  AsCaller(const AsCaller&) = delete;
  AsCaller& operator=(const AsCaller&) = delete;
  ~AsCaller();

 private:
  bool switched_;
  std::vector<gid_t> own_groups_;
};

// A variable of this process's environment; empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace stockade

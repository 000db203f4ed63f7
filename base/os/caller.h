#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace stockade {

// The user on whose behalf Stockade runs: the real user, or the user who ran sudo.
struct Caller {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string name;  // Empty if /etc/passwd has no entry for the uid.
  std::string home;
  std::string directory;  // The working directory.

  static Caller of_this_process();
  // Looks up a name of /etc/passwd, or accepts any uid in digits. The working directory is "/".
  static Caller named(const std::string& user);
  // Convert from the stored form, and back.
  static Caller from(const Value& value);
  Value to_value() const;

  // Makes `path` absolute and normal. A leading "~" stands for the caller's home directory.
  std::string expand(std::string_view path) const;
};

// While an AsCaller exists, a root thread opens files and binds ports with the caller's rights, and
// cannot look into other users' processes through /proc. It can still mount. In a process that is
// not root, an AsCaller does nothing.
class AsCaller {
 public:
  explicit AsCaller(const Caller& caller);
  AsCaller(const AsCaller&) = delete;
  AsCaller& operator=(const AsCaller&) = delete;
  ~AsCaller();

 private:
  std::optional<Caller> before_;  // The file ids to go back to.
};

// Returns whether the file is this user's, and has a mode that keeps its owner from reading it.
bool is_closed_to_owner(const struct stat& status, uid_t user);

// Within an AsCaller, lets the thread read a file that is_closed_to_owner(), if it has the
// caller's group too, as the caller could in a user namespace. It lifts every check of a mode, so
// use it for one call on that file's descriptor. For any other file, and in a process that is not
// root, it does nothing.
class AsOwner {
 public:
  AsOwner(const struct stat& status, const Caller& caller);
  AsOwner(const AsOwner&) = delete;
  AsOwner& operator=(const AsOwner&) = delete;
  ~AsOwner();

 private:
  bool is_active_;
};

// Returns a variable of this process's environment, or "" if the variable is not set.
std::string environment_variable(const char* name);

}  // namespace stockade

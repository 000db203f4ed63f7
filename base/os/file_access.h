#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"

namespace stockade {

// A process's access to the state directory and to the operator's settings. This class makes the
// system calls itself. A confined worker of the service or a client of the launcher may not open
// those files, so it uses a subclass that asks a privileged process instead.
//
// Each method does what the free function of the same name does (fd.h, tree.h, links.h), and also
// works outside the state directory. Code that a worker can reach must use these methods for any
// path that may lie in the state directory: a task's files, an image, or a workspace that was
// taken from an image.
class FileAccess {
 public:
  virtual ~FileAccess() = default;
  static const FileAccess& direct();

  Fd open_at(int directory, const std::string& path, int flags, mode_t mode = 0) const;
  Fd open_if_present(int directory, const std::string& path, int flags) const;
  Fd open_beneath(int directory, const std::string& path, int flags) const;
  Fd open_real_directory(const std::string& path, int flags = O_PATH) const;
  Fd descend(int root, std::string_view path) const;
  std::optional<struct stat> status_at(int directory, const std::string& path) const;
  std::vector<std::string> list_directory(int directory) const;
  std::string read_file(int directory, const std::string& path,
                        size_t limit = kDefaultReadLimit) const;
  std::optional<std::string> read_if_present(int directory, const std::string& path,
                                             size_t limit = kDefaultReadLimit) const;

  // These three are for the state directory only. A file that they write has mode 0600.
  virtual void replace_file(int directory, const std::string& name, std::string_view bytes) const;
  virtual void replace_file_durably(int directory, const std::string& name,
                                    std::string_view bytes) const;
  virtual void remove_tree(int parent, const std::string& name) const;

  // Returns an extended attribute of a file in a layer, or nothing if the file has no such
  // attribute. The kernel shows "trusted." attributes only to root.
  virtual std::optional<std::string> read_xattr(int fd, const std::string& name) const;

  virtual uint64_t tree_size(int directory) const;

  // Opens config.toml, or a file that the operator's settings name, for reading.
  virtual Fd open_setting(const std::string& path) const;
  Fd open_setting_if_present(const std::string& path) const;

  // Returns the user who must own the state directory.
  virtual uid_t state_owner() const;

 protected:
  // Every open above goes through this. `resolve` holds openat2's RESOLVE_ flags. Returns a
  // close-on-exec descriptor, or -1 with errno set.
  virtual long try_open(int directory, const std::string& path, int flags, mode_t mode,
                        uint64_t resolve) const;
};

}  // namespace stockade

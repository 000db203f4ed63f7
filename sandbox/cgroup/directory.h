#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/os/fd.h"

namespace stockade::sandbox {

// Owns one cgroup. Dropping it removes the directory.
class CgroupDirectory {
 public:
  explicit CgroupDirectory(std::string path);
  CgroupDirectory(const CgroupDirectory&) = delete;
  CgroupDirectory& operator=(const CgroupDirectory&) = delete;
  ~CgroupDirectory();

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }

  void set(const std::string& file, std::string_view value) const;
  // As set(), for a file that a kernel may be built without. Returns false if there is no such
  // file.
  bool set_if_present(const std::string& file, std::string_view value) const;
  uint64_t number(const std::string& file) const;
  std::vector<pid_t> processes() const;
  // Reads one number from a file of "KEY NUMBER" lines.
  uint64_t number(const std::string& file, std::string_view key) const;

 private:
  std::string path_;
  Fd fd_;
};

std::string cgroup_name(const std::string& task_id);
// The child that holds an ordinary user's task on v2.
inline constexpr const char* kLeafName = "task";

}  // namespace stockade::sandbox

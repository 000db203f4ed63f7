#include "sandbox/cgroup/directory.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace stockade::sandbox {

CgroupDirectory::CgroupDirectory(std::string path) : path_(std::move(path)) {
  check(mkdir(path_.c_str(), 0755), "make the cgroup {}", path_);
  fd_ = Fd(open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (fd_) return;
  const int error = errno;
  rmdir(path_.c_str());
  throw Error::from_errno(error, format("open the cgroup {}", path_));
}

CgroupDirectory::~CgroupDirectory() {
  rmdir(path_.c_str());
}

void CgroupDirectory::set(const std::string& file, std::string_view value) const {
  try {
    write_setting(fd(), file, value);
  } catch (const Error& error) {
    throw error.at(path_);
  }
}

bool CgroupDirectory::set_if_present(const std::string& file, std::string_view value) const {
  const Fd setting = open_if_present(fd(), file, O_WRONLY);
  if (!setting) return false;
  check(write(setting.get(), value.data(), value.size()), "write to {}/{}", path_, file);
  return true;
}

uint64_t CgroupDirectory::number(const std::string& file) const {
  if (const auto value = parse_number<uint64_t>(trim(read_file(fd(), file)))) return *value;
  throw Error(format("{}/{} holds no number", path_, file));
}

uint64_t CgroupDirectory::number(const std::string& file, std::string_view key) const {
  const std::string text = read_file(fd(), file);
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() != 2 || fields[0] != key) continue;
    if (const auto value = parse_number<uint64_t>(fields[1])) return *value;
  }
  throw Error(format("{}/{} holds no {}", path_, file, key));
}

std::vector<pid_t> CgroupDirectory::processes() const {
  const std::string text = read_file(fd(), "cgroup.procs");
  std::vector<pid_t> pids;
  for (const std::string_view line : split(text, '\n'))
    pids.push_back(parse_number<pid_t>(line).value_or(0));
  return pids;
}

std::string cgroup_name(const std::string& task_id) {
  return "stockade-" + task_id;
}

}  // namespace stockade::sandbox

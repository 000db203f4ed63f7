#include "supervisor/audit/directory_reader.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace stockade::supervisor {

Fd open_directory(int top, const std::string& path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_DIRECTORY | O_CLOEXEC),
                     .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  return Fd(syscall(SYS_openat2, top, path.empty() ? "." : path.c_str(), &how, sizeof how));
}

std::optional<DirectoryReader::Entry> DirectoryReader::next() {
  while (position_ == batch_.size()) {
    if (!read_batch()) return std::nullopt;
  }
  Entry entry = std::move(batch_[position_++]);
  if (entry.type == DT_UNKNOWN) {
    if (const auto status = status_at(fd(), entry.name)) entry.type = IFTODT(status->st_mode);
  }
  return entry;
}

bool DirectoryReader::read_batch() {
  alignas(dirent64) std::array<char, 16384> bytes;
  const ssize_t size = getdents64(fd(), bytes.data(), bytes.size());
  if (size == 0 || (size < 0 && errno == ENOENT)) return false;
  check(size, "list a directory");
  batch_.clear();
  position_ = 0;
  for (ssize_t offset = 0; offset < size;) {
    const auto* entry = reinterpret_cast<const dirent64*>(&bytes.at(offset));
    offset += entry->d_reclen;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") batch_.push_back({std::string(name), entry->d_type});
  }
  return true;
}

}  // namespace stockade::supervisor

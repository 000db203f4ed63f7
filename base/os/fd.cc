#include "base/os/fd.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>

#include <algorithm>
#include "base/digest.h"

#include "base/error.h"
#include "base/os/file_access.h"

namespace stockade {
namespace {

void write_and_rename(int directory, const std::string& name, std::string_view bytes, mode_t mode,
                      bool syncs) {
  const std::string draft = ".stockade-" + hex(random_bytes(8));
  const Fd file = open_at(directory, draft, O_WRONLY | O_CREAT | O_EXCL, mode);
  try {
    write_all(file.get(), bytes);
    if (syncs) check(fsync(file.get()), "sync {}", name);
    check(renameat(directory, draft.c_str(), directory, name.c_str()), "write {}", name);
  } catch (const Error&) {
    unlinkat(directory, draft.c_str(), 0);
    throw;
  }
}

}  // namespace

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    close();
    fd_ = other.release();
  }
  return *this;
}

void Fd::close() {
  if (fd_ >= 0) ::close(release());
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair() {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd duplicate(int fd) {
  return Fd(check(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "duplicate a descriptor"));
}

bool is_readable(int fd) {
  pollfd ready{fd, POLLIN, 0};
  return poll(&ready, 1, 0) > 0;
}

void set_nonblocking(int fd) {
  const int flags = check(fcntl(fd, F_GETFL), "read a descriptor's flags");
  check(fcntl(fd, F_SETFL, flags | O_NONBLOCK), "make a descriptor non-blocking");
}

std::vector<int> borrow(const std::vector<Fd>& fds) {
  std::vector<int> numbers;
  numbers.reserve(fds.size());
  for (const Fd& fd : fds) numbers.push_back(fd.get());
  return numbers;
}

void close_all_but(std::vector<int> kept) {
  std::ranges::sort(kept);
  int first = STDERR_FILENO + 1;
  for (const int fd : kept) {
    if (fd > first) check(close_range(first, fd - 1, 0), "close inherited descriptors");
    first = std::max(first, fd + 1);
  }
  check(close_range(first, UINT_MAX, 0), "close inherited descriptors");
}

Fd open_at(int directory, const std::string& path, int flags, mode_t mode) {
  return FileAccess::direct().open_at(directory, path, flags, mode);
}

Fd open_if_present(int directory, const std::string& path, int flags) {
  return FileAccess::direct().open_if_present(directory, path, flags);
}

struct stat status_of(int fd) {
  struct stat status{};
  check(fstat(fd, &status), "read a file's status");
  return status;
}

std::string proc_path(int fd) {
  return format("/proc/self/fd/{}", fd);
}

std::string read_link(int directory, const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = check(readlinkat(directory, path.c_str(), target.data(), target.size()),
                             "read the link {}", path);
  return {target.data(), static_cast<size_t>(size)};
}

std::string read_all(int fd, size_t limit) {
  std::string bytes;
  std::array<char, 8192> chunk;
  for (;;) {
    const ssize_t size = check(retry([&] { return read(fd, chunk.data(), chunk.size()); }), "read");
    if (size == 0) return bytes;
    bytes.append(chunk.data(), size);
    if (bytes.size() > limit)
      throw Error(ErrorKind::kTooLarge, format("larger than {} bytes", limit), {}, EFBIG);
  }
}

std::string for_each_line(int fd, const std::function<void(const std::string&)>& take) {
  constexpr size_t kLongestLine = 64 << 20;
  std::string line;
  std::array<char, 65536> chunk;
  while (const size_t size = check(read(fd, chunk.data(), chunk.size()), "read a record")) {
    std::string_view rest(chunk.data(), size);
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      take(line.append(rest.substr(0, end)));
      line.clear();
    }
    if (line.append(rest).size() > kLongestLine) throw Error("a line is longer than 64MiB");
  }
  return line;
}

std::string read_named(int fd, const std::string& name, size_t limit) try {
  return read_all(fd, limit);
} catch (const Error& error) {
  throw error.at(name);
}

std::string read_sent_file(int fd, size_t limit) {
  const struct stat status = status_of(fd);
  if (!S_ISREG(status.st_mode)) throw Error("a message's descriptor is no regular file");
  return read_all(fd, std::min<size_t>(limit, status.st_size));
}

std::string read_file(int directory, const std::string& path, size_t limit) {
  return FileAccess::direct().read_file(directory, path, limit);
}

void write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = retry([&] { return write(fd, bytes.data(), bytes.size()); });
    if (size < 0 && errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      check(retry([&] { return poll(&room, 1, -1); }), "wait to write");
    } else {
      bytes.remove_prefix(check(size, "write"));
    }
  }
}

void write_setting(int directory, const std::string& path, std::string_view value) {
  const Fd file = open_at(directory, path, O_WRONLY);
  check(write(file.get(), value.data(), value.size()), "write to {}", path);
}

void create_file(int directory, const std::string& path, std::string_view bytes, mode_t mode) {
  write_all(open_at(directory, path, O_WRONLY | O_CREAT | O_EXCL, mode).get(), bytes);
}

Fd sealed_file(const char* name, std::string_view bytes) {
  Fd file(
      check(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a file for the {}", name));
  write_all(file.get(), bytes);
  check(fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL),
        "seal the {}", name);
  check(lseek(file.get(), 0, SEEK_SET), "rewind the {}", name);
  return file;
}

void replace_file(int directory, const std::string& name, std::string_view bytes, mode_t mode) {
  write_and_rename(directory, name, bytes, mode, false);
}

void replace_file_durably(int directory, const std::string& name, std::string_view bytes) {
  write_and_rename(directory, name, bytes, 0600, true);
  sync_directory(directory);
}

void sync_directory(int directory) {
  check(fsync(open_at(directory, ".", O_RDONLY).get()), "sync a directory");
}

std::optional<std::string> read_if_present(int directory, const std::string& path, size_t limit) {
  return FileAccess::direct().read_if_present(directory, path, limit);
}

std::optional<struct stat> status_at(int directory, const std::string& path) {
  return FileAccess::direct().status_at(directory, path);
}

bool lock(int fd, int operation) {
  const int result = retry([&] { return flock(fd, operation); });
  return !(result < 0 && errno == EWOULDBLOCK) && check(result, "take a lock") == 0;
}

}  // namespace stockade

#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Descriptors and single files. Every descriptor that is made here is close-on-exec, and a failure
// throws an Error that names the path. `directory` is as for openat. See FileAccess for paths in
// the state directory.
namespace stockade {

// Owns a descriptor and closes it on destruction. An empty Fd owns none, and is false.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  explicit Fd(long fd) : fd_(static_cast<int>(fd)) {}  // For the result of syscall().
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void close();

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd reader;
  Fd writer;
};

Pipe make_pipe();
std::pair<Fd, Fd> make_socket_pair();
Fd duplicate(int fd);      // The copy is never 0, 1 or 2.
bool is_readable(int fd);  // Does not wait.
void set_nonblocking(int fd);
std::vector<int> borrow(const std::vector<Fd>& fds);  // The numbers, still owned by `fds`.

// Closes every descriptor above stderr except `kept`. Call it only in a new process, where no other
// Fd will be used or destroyed.
void close_all_but(std::vector<int> kept);

Fd open_at(int directory, const std::string& path, int flags, mode_t mode = 0);
// Returns an empty Fd if the path does not exist. Any other failure throws.
Fd open_if_present(int directory, const std::string& path, int flags);
struct stat status_of(int fd);
// Returns /proc/self/fd/N, which lets a call that takes only a path act on a descriptor.
std::string proc_path(int fd);
std::string read_link(int directory, const std::string& path);

inline constexpr size_t kDefaultReadLimit = size_t{16} << 20;

// Reads to the end of the file. Throws if there are more than `limit` bytes.
std::string read_all(int fd, size_t limit = kDefaultReadLimit);
// Like read_all(), but an error begins with `name`.
std::string read_named(int fd, const std::string& name, size_t limit);
// Like read_all(), for a descriptor from a less privileged process. Throws unless it is a regular
// file that has the size which it claims: the kernel's files may tell root more than their sender.
std::string read_sent_file(int fd, size_t limit);
std::string read_file(int directory, const std::string& path, size_t limit = kDefaultReadLimit);
// Calls `take` with each whole line, without its line break. Returns the bytes after the last line
// break.
std::string for_each_line(int fd, const std::function<void(const std::string&)>& take);
// Writes all the bytes. It waits for room even on a non-blocking descriptor.
void write_all(int fd, std::string_view bytes);
// Writes `value` to an existing file in one write, as a kernel setting needs.
void write_setting(int directory, const std::string& path, std::string_view value);
// Throws if the file exists already.
void create_file(int directory, const std::string& path, std::string_view bytes, mode_t mode);
// Returns a memfd that holds `bytes`, is sealed against every change, and is at offset 0.
Fd sealed_file(const char* name, std::string_view bytes);
// Creates or replaces a file atomically: a reader sees the old bytes or the new, never a part.
void replace_file(int directory, const std::string& name, std::string_view bytes,
                  mode_t mode = 0600);
// Like replace_file(), and the file is on the disk when the function returns.
void replace_file_durably(int directory, const std::string& name, std::string_view bytes);
void sync_directory(int directory);
// Returns nothing if the path does not exist.
std::optional<std::string> read_if_present(int directory, const std::string& path,
                                           size_t limit = kDefaultReadLimit);
// Like lstat. Returns nothing if the path does not exist.
std::optional<struct stat> status_at(int directory, const std::string& path);
// Calls flock. Returns false if `operation` has LOCK_NB and another holder is in the way.
bool lock(int fd, int operation);

}  // namespace stockade

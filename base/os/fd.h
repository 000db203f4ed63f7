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

namespace stockade {

// Owns one descriptor. Every function here opens close-on-exec.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  explicit Fd(long fd) : fd_(static_cast<int>(fd)) {}  // What syscall() returns.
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
Fd duplicate(int fd);
bool is_readable(int fd);  // Without waiting.
void set_nonblocking(int fd);
std::vector<int> borrow(const std::vector<Fd>& fds);

// Closes every descriptor above stderr but `kept`. For a new child, whose owners never run.
void close_all_but(int kept);

Fd open_at(int directory, const std::string& path, int flags, mode_t mode = 0);
// Empty if there is no such path; any other failure throws.
Fd open_if_present(int directory, const std::string& path, int flags);
struct stat status_of(int fd);
// The link in /proc by which a call that takes only paths can be given a descriptor.
std::string proc_path(int fd);
std::string read_link(int directory, const std::string& path);

inline constexpr size_t kDefaultReadLimit = size_t{16} << 20;

// Reads to the end. More than `limit` bytes is an error.
std::string read_all(int fd, size_t limit = kDefaultReadLimit);
std::string read_named(int fd, const std::string& name, size_t limit);  // Its errors say the name.
std::string read_file(int directory, const std::string& path, size_t limit = kDefaultReadLimit);
// Calls `take` with each whole line, without its line break. Returns what follows the last one.
std::string for_each_line(int fd, const std::function<void(const std::string&)>& take);
// Waits as long as it takes, on a non-blocking descriptor too.
void write_all(int fd, std::string_view bytes);
// Writes to a file that exists, such as a kernel setting.
void write_setting(int directory, const std::string& path, std::string_view value);
void create_file(int directory, const std::string& path, std::string_view bytes, mode_t mode);
// A file in memory that nobody can change, read from its start.
Fd sealed_file(const char* name, std::string_view bytes);
// A reader sees the old bytes or the new, never a part.
void replace_file(int directory, const std::string& name, std::string_view bytes,
                  mode_t mode = 0600);
// The same, and on the disk when it returns.
void replace_file_durably(int directory, const std::string& name, std::string_view bytes);
void sync_directory(int directory);
std::optional<std::string> read_if_present(int directory, const std::string& path,
                                           size_t limit = kDefaultReadLimit);
// Of a link itself. Empty if there is no such path.
std::optional<struct stat> status_at(int directory, const std::string& path);
// flock. False if it would have to wait and LOCK_NB is given.
bool lock(int fd, int operation);

}  // namespace stockade

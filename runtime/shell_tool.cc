#include "runtime/shell_tool.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "common/error.h"
#include "common/process.h"

namespace stockade {
namespace {

using Clock = std::chrono::steady_clock;

// Keeps the beginning and the end of a stream.
class Excerpt {
 public:
  // Returns how many bytes came; 0 at the end.
  size_t read_from(int fd) {
    std::array<char, 16384> chunk;
    const size_t size = check(read(fd, chunk.data(), chunk.size()), "read a command's output");
    text_.append(chunk.data(), size);
    if (text_.size() > 2 * kHalf) {
      omitted_ += text_.size() - 2 * kHalf;
      text_.erase(kHalf, text_.size() - 2 * kHalf);
    }
    return size;
  }

  std::string text() const {
    if (omitted_ == 0) return text_;
    return format("{}\n[{} bytes left out]\n{}", text_.substr(0, kHalf), omitted_,
                  text_.substr(kHalf));
  }

 private:
  static constexpr size_t kHalf = 8192;
  std::string text_;
  size_t omitted_ = 0;
};

// By fork, since a task has no clone3.
Process start_shell(const std::string& command, int output) {
  const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDONLY);
  const pid_t pid = check(fork(), "start a shell");
  if (pid == 0) {
    if (setsid() >= 0 && dup2(nothing.get(), 0) >= 0 && dup2(output, 1) >= 0 &&
        dup2(output, 2) >= 0) {
      execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    }
    _exit(127);
  }
  return {pid, Fd(check(syscall(SYS_pidfd_open, pid, 0), "watch the shell"))};
}

// False if time ran out first.
bool collect(const Process& shell, int output, Clock::time_point deadline, Excerpt& excerpt) {
  std::array<pollfd, 2> ready = {{{shell.fd(), POLLIN, 0}, {output, POLLIN, 0}}};
  while (!ready[0].revents) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    const int timeout = static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX));
    check(retry([&] { return poll(ready.data(), ready.size(), timeout); }), "wait for the shell");
    if (ready[1].revents && excerpt.read_from(output) == 0) ready[1].fd = -1;
  }
  int waiting = 0;
  check(ioctl(output, FIONREAD, &waiting), "look at a command's output");
  while (waiting > 0) waiting -= static_cast<int>(excerpt.read_from(output));
  return true;
}

// A server left in the background would die of SIGPIPE if nobody read what it prints.
void discard_rest(Fd output) {
  std::thread([output = std::move(output)] {
    std::array<char, 4096> chunk;
    while (read(output.get(), chunk.data(), chunk.size()) > 0) {
    }
  }).detach();
}

}  // namespace

Tool shell_tool() {
  const Value command = Object{{"type", "string"}, {"description", "The command, for sh -c."}};
  return {"shell", "Runs a shell command in the workspace, and returns its output and exit code.",
          Object{{"type", "object"},
                 {"properties", Object{{"command", command}}},
                 {"required", Value::Array{"command"}}}};
}

std::string run_shell(const std::string& command, std::chrono::milliseconds patience) {
  Pipe output = make_pipe();
  Process shell = start_shell(command, output.writer.get());
  output.writer.close();

  Excerpt excerpt;
  const bool ended = collect(shell, output.reader.get(), Clock::now() + patience, excerpt);
  if (!ended) {
    kill(-shell.pid(), SIGKILL);
    shell.kill();
  }
  const Exit exit = shell.wait();
  discard_rest(std::move(output.reader));

  std::string text = excerpt.text();
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  if (!ended) return format("{}[timed out after {} ms]", text, patience.count());
  if (exit.signal) return format("{}[ended by signal {}]", text, *exit.signal);
  return format("{}[exit code {}]", text, exit.code.value_or(0));
}

}  // namespace stockade

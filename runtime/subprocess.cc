#include "runtime/subprocess.h"

#include <poll.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/os/wait.h"
#include "policies/harness/words.h"

namespace stockade::runtime {
namespace {

using Clock = std::chrono::steady_clock;

// Keeps the beginning and the end of a stream.
class Excerpt {
 public:
  // Returns how many bytes came; 0 at the end.
  size_t read_from(int fd) {
    std::array<char, 16384> chunk;
    const size_t size = std::max<ssize_t>(0, read(fd, chunk.data(), chunk.size()));
    if (text_.append(chunk.data(), size).size() > (2 * kHalf) + (kHalf / 2)) {
      omitted_ += text_.size() - (2 * kHalf);
      text_.erase(kHalf, text_.size() - (2 * kHalf));
    }
    return size;
  }

  // Reads only what is waiting now, because a background process could write for ever.
  void catch_up(int fd) {
    int waiting = 0;
    check(ioctl(fd, FIONREAD, &waiting), "look at a command's output");
    while (waiting > 0) waiting -= static_cast<int>(read_from(fd));
  }

  std::string take() {
    if (omitted_ > 0)
      text_.insert(kHalf, format("\n[{} bytes were not kept]\n", std::exchange(omitted_, 0)));
    return std::exchange(text_, {});
  }

 private:
  static constexpr size_t kHalf = 1 << 20;
  std::string text_;
  size_t omitted_ = 0;
};

// Reads the output until the process exits. Returns false if time runs out first.
bool collect(const Process& process, int output, Clock::time_point deadline, Excerpt& excerpt) {
  std::array<pollfd, 2> ready = {{{process.fd(), POLLIN, 0}, {output, POLLIN, 0}}};
  while (!ready[0].revents) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    const int timeout = static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX));
    check(retry([&] { return poll(ready.data(), ready.size(), timeout); }), "wait for a command");
    if (ready[1].revents && excerpt.read_from(output) == 0) ready[1].fd = -1;
  }
  excerpt.catch_up(output);
  return true;
}

// A server left in the background would die of SIGPIPE if nobody read what it prints.
void discard_rest(Fd output) {
  pollfd end{output.get(), 0, 0};
  if (poll(&end, 1, 0) > 0) return;
  std::thread([output = std::move(output)] {
    std::array<char, 4096> chunk;
    while (read(output.get(), chunk.data(), chunk.size()) > 0) {
    }
  }).detach();
}

Words environment_of(const Subprocess& program) {
  Words variables;
  for (const auto& [name, value] : program.variables)
    variables.push_back(format("{}={}", name, value));
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view variable = *entry;
    if (!program.variables.contains(std::string(variable.substr(0, variable.find('=')))))
      variables.emplace_back(variable);
  }
  return variables;
}

}  // namespace

Process spawn(const Subprocess& program, int input, int output) {
  policies::check_command(program.words);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!program.inherits_stderr) posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawnattr_t attributes;
  sigset_t ignored;
  sigemptyset(&ignored);
  sigaddset(&ignored, SIGPIPE);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &ignored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const Words environment = environment_of(program);
  const int error = posix_spawnp(&pid, program.words.at(0).c_str(), &actions, &attributes,
                                 exec_array(program.words).data(), exec_array(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error::from_errno(error, "run " + program.words[0]);
  return {pid, Fd(check(syscall(SYS_pidfd_open, pid, 0), "watch a command"))};
}

std::string ProcessResult::described() const {
  const std::string text = output.empty() || output.ends_with('\n') ? output : output + "\n";
  if (timed_out) return text + "[timed out]";
  return exit.signal ? format("{}[ended by signal {}]", text, *exit.signal)
                     : format("{}[exit code {}]", text, exit.code.value_or(0));
}

ProcessResult run(const Subprocess& program, std::chrono::milliseconds timeout) {
  Pipe output = make_pipe();
  Process process = spawn(program, sealed_file("input", program.input).get(), output.writer.get());
  output.writer.close();
  Excerpt excerpt;
  const bool timed_out = !collect(process, output.reader.get(), Clock::now() + timeout, excerpt);
  if (timed_out) kill(-process.pid(), SIGKILL);
  const Exit exit = process.wait();
  discard_rest(std::move(output.reader));
  return {excerpt.take(), exit, timed_out};
}

struct BackgroundProcess::Output {
  std::mutex mutex;
  Fd pipe;
  Excerpt excerpt;
};

BackgroundProcess::BackgroundProcess(const Subprocess& program)
    : output_(std::make_shared<Output>()) {
  Pipe pipe = make_pipe();
  process_ = std::make_unique<Process>(
      spawn(program, sealed_file("input", program.input).get(), pipe.writer.get()));
  output_->pipe = std::move(pipe.reader);
  set_nonblocking(output_->pipe.get());
  std::thread([output = output_] {
    for (pollfd ready{output->pipe.get(), POLLIN, 0};
         poll(&ready, 1, -1) > 0 && (ready.revents & POLLIN);) {
      const std::scoped_lock lock(output->mutex);
      output->excerpt.read_from(ready.fd);
    }
  }).detach();
}

BackgroundProcess::~BackgroundProcess() {
  kill(-process_->pid(), SIGKILL);
}

bool BackgroundProcess::has_ended() const {
  return is_readable(fd());
}

void BackgroundProcess::stop() {
  constexpr std::chrono::seconds kGrace(2);
  for (const int signal : {SIGTERM, SIGKILL}) {
    kill(-process_->pid(), signal);
    wait_until_ready(fd(), POLLIN, Clock::now() + kGrace);
  }
}

// The process is left unreaped, so that its id cannot be reused for another process group.
std::string BackgroundProcess::report() {
  siginfo_t info{};
  check(waitid(P_PID, process_->pid(), &info, WEXITED | WNOHANG | WNOWAIT), "look at a job");
  const std::scoped_lock lock(output_->mutex);
  output_->excerpt.catch_up(output_->pipe.get());
  if (info.si_pid != 0) return ProcessResult{output_->excerpt.take(), Exit::from(info)}.described();
  return output_->excerpt.take() + "\n[still running]";
}

}  // namespace stockade::runtime

#include "sandbox/command.h"

#include <unistd.h>

#include <climits>
#include <csignal>
#include <ranges>

#include "base/inside.h"
#include "base/os/process.h"
#include "protocol/harness.h"
#include "protocol/init.h"
#include "sandbox/landlock.h"
#include "sandbox/privileges.h"

namespace stockade::sandbox {
namespace {

void connect_stdio(const protocol::Stdio& stdio, const std::vector<Fd>& pipes,
                   const Terminal& terminal) {
  size_t next_pipe = 0;
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    const Fd& source = stdio.is_terminal.at(fd) ? terminal.slave : pipes.at(next_pipe++);
    check(dup2(source.get(), fd), "connect descriptor {}", fd);
  }
  check(close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC), "close other descriptors");
}

// With init as its parent in the same session, the group is no orphan, so Ctrl-Z works on it.
void lead_process_group(const protocol::Stdio& stdio) {
  check(setpgid(0, 0), "make a process group");
  if (!stdio.is_terminal[0]) return;
  sigset_t all;
  sigfillset(&all);
  check(sigprocmask(SIG_BLOCK, &all, nullptr), "block signals");
  check(tcsetpgrp(STDIN_FILENO, getpid()), "move to the foreground");
}

// The set-up must not consume the task's input, or write to its output.
void keep_to_stderr() {
  check(dup2(open_at(AT_FDCWD, "/dev/null", O_RDONLY).get(), STDIN_FILENO),
        "close the set-up's input");
  check(dup2(STDERR_FILENO, STDOUT_FILENO), "join the set-up's outputs");
}

// The client starts the supervisor with default actions; only these differ from them.
void reset_signals() {
  if (std::signal(SIGPIPE, SIG_DFL) == SIG_ERR) throw Error::from_errno(errno, "reset SIGPIPE");
  mask_signals(SIG_SETMASK, {});
}

void enter_directory(const std::string& directory) {
  if (chdir(directory.c_str()) == 0) return;
  throw Error::from_errno(errno, format("start in {}", directory))
      .at("process.cwd")
      .with_cure("name a directory that the task can see, with --cwd");
}

// Searches PATH as execvp would, but beforehand: the supervisor records the program, and cannot
// read its name from this process's memory.
std::string find_program(const protocol::Command& command) {
  if (command.arguments.empty()) return {};
  const std::string& name = command.arguments[0];
  if (name.find('/') != std::string::npos) return name;
  for (const std::string_view variable : command.environment) {
    if (!variable.starts_with("PATH=")) continue;
    for (const auto directory : variable.substr(5) | std::views::split(':')) {
      std::string path = format(
          "{}/{}", directory.empty() ? "." : std::string_view(directory.begin(), directory.end()),
          name);
      struct stat status{};
      if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
          access(path.c_str(), X_OK) == 0)
        return path;
    }
  }
  return {};
}

}  // namespace

int become_command(const Plan& plan, const protocol::Command& command, const std::vector<Fd>& pipes,
                   const Terminal& terminal, Channel& supervisor) {
  const std::vector<char*> arguments = exec_array(command.arguments);
  std::vector<std::string> variables = command.environment;
  if (command.has_link)
    variables.push_back(format("{}={}", inside::kLinkVariable, pipes.back().get()));
  std::vector<char*> environment = exec_array(variables);
  std::string program;
  try {
    connect_stdio(command.stdio, pipes, terminal);
    if (command.has_link) check(fcntl(pipes.back().get(), F_SETFD, 0), "pass on the link");
    lead_process_group(command.stdio);
    if (!command.setup.empty()) keep_to_stderr();
    reset_signals();
    enter_directory(command.directory);
    umask(plan.umask);
    program = find_program(command);
    if (command.must_exist && access(program.c_str(), X_OK) < 0)
      throw Error::from_errno(errno, "run " + command.arguments.at(0))
          .with_cure("name a program that the image has");
    const bool landlock = !plan.nested && restrict_files_to_root();
    const Fd root = open_at(AT_FDCWD, "/", O_PATH);
    const pid_t parent = check(getppid(), "find the parent");
    const Fd listener = load_filter(plan.filter);
    drop_starters_privileges(plan);

    const protocol::from_init::Started started{landlock,       parent,     program,
                                               listener.get(), root.get(), terminal.master.get()};
    if (!protocol::send(supervisor, started)) return 125;
  } catch (...) {
    supervisor.send_failure(current_error());
    return 125;
  }

  if (command.arguments.empty()) return 0;  // An idle task: this only proved the confinement.
  environ = environment.data();             // execvp reads PATH from environ.
  execvp(program.empty() ? arguments[0] : program.c_str(), arguments.data());
  const int error = errno;
  protocol::send(supervisor, protocol::from_init::ExecFailed{error});
  return error == ENOENT || error == ENOTDIR ? 127 : 126;
}

}  // namespace stockade::sandbox

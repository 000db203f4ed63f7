#include "protocol/supervisor_link.h"

#include <linux/magic.h>
#include <spawn.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/os/process.h"
#include "base/path.h"

namespace stockade::protocol {
namespace {

constexpr const char* kSupervisor = "stockade-supervisor";

// The supervisor inherits nothing from the caller: no descriptor, variable, signal setting or
// session.
SupervisorLink spawn(const std::vector<std::string>& arguments,
                     const std::vector<std::string>& environment) {
  auto [ours, theirs] = make_socket_pair();
  const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  const auto must = [&](int error) {
    if (error == 0) return;
    const Error failure = Error::from_errno(error, "start " + arguments[0]);
    throw error == ENOENT ? failure.with_cure("install all of Stockade's programs in one directory")
                          : failure;
  };

  posix_spawn_file_actions_t actions;
  must(posix_spawn_file_actions_init(&actions));
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> owner(
      &actions, posix_spawn_file_actions_destroy);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    must(posix_spawn_file_actions_adddup2(&actions, nothing.get(), fd));
  }
  must(posix_spawn_file_actions_adddup2(&actions, theirs.get(), kChannelFd));

  posix_spawnattr_t attributes;
  sigset_t signals;
  must(posix_spawnattr_init(&attributes));
  std::memset(&signals, 0xff, sizeof signals);  // sigfillset would leave out two that libc uses.
  must(posix_spawnattr_setsigdefault(&attributes, &signals));
  sigemptyset(&signals);
  must(posix_spawnattr_setsigmask(&attributes, &signals));
  must(posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK));

  pid_t pid = 0;
  must(posix_spawn(&pid, arguments[0].c_str(), &actions, &attributes, exec_array(arguments).data(),
                   exec_array(environment).data()));
  return {Channel(std::move(ours)), pid};
}

std::optional<SupervisorLink>& spare() {
  static std::optional<SupervisorLink> link;
  return link;
}

bool is_pure_cgroup_v2() {
  struct statfs status{};
  return statfs("/sys/fs/cgroup", &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

}  // namespace

SupervisorLink SupervisorLink::start() {
  std::optional<SupervisorLink> ready = std::exchange(spare(), std::nullopt);
  return ready ? std::move(*ready) : spawn({sibling_program(kSupervisor)}, {});
}

void SupervisorLink::start_spare() {
  try {
    spare() = start();
  } catch (const Error&) {
    spare().reset();  // The real start will say why.
  }
}

std::optional<SupervisorLink> SupervisorLink::start_in_scope() {
  constexpr const char* kSystemdRun = "/usr/bin/systemd-run";
  const bool is_root = geteuid() == 0;
  const std::string runtime = is_root ? "/run" : environment_variable("XDG_RUNTIME_DIR");
  if (!is_pure_cgroup_v2() || access(join_path(runtime, "systemd/private").c_str(), W_OK) < 0 ||
      access(kSystemdRun, X_OK) < 0) {
    return std::nullopt;
  }
  // By default systemd would stop the whole scope when one process in it is killed for memory.
  // Before version 253 it has no such setting for scopes, and does not.
  for (const bool has_oom_policy : {true, false}) {
    std::vector<std::string> arguments = {
        kSystemdRun, is_root ? "--system" : "--user", "--scope",
        "--collect", "--property=Delegate=yes",       "--property=TasksMax=infinity"};
    if (has_oom_policy) arguments.emplace_back("--property=OOMPolicy=continue");
    arguments.push_back(sibling_program(kSupervisor));
    SupervisorLink link = spawn(arguments, {"XDG_RUNTIME_DIR=" + runtime});
    send(link.channel, request::Hello{});
    if (link.channel.receive()) {
      spare().reset();
      return link;
    }
    link.wait_until_gone();
  }
  return std::nullopt;
}

SupervisorLink SupervisorLink::run(RunRequest request, const std::vector<int>& fds) {
  std::optional<SupervisorLink> scoped =
      request.cgroup_parent.empty() ? start_in_scope() : std::nullopt;
  request.owns_scope = scoped.has_value();
  SupervisorLink link = scoped ? std::move(*scoped) : start();
  send(link.channel, request::Run{std::move(request), fds});
  return link;
}

void SupervisorLink::wait_until_gone() const {
  retry([&] { return waitpid(pid, nullptr, 0); });
}

}  // namespace stockade::protocol

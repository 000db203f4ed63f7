#include "protocol/supervisor_link.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <optional>

#include "base/digest.h"
#include "base/os/process.h"
#include "base/os/systemd.h"

namespace stockade::protocol {
namespace {

constexpr const char* kSupervisor = "stockade-supervisor";

// The supervisor inherits nothing from the caller: no descriptor, variable, signal setting or
// session.
SupervisorLink spawn() {
  const std::vector<std::string> arguments = {sibling_program(kSupervisor)};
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
                   exec_array({}).data()));
  return {Channel(std::move(ours)), pid};
}

std::optional<SupervisorLink>& spare() {
  static std::optional<SupervisorLink> link;
  return link;
}

}  // namespace

SupervisorLink SupervisorLink::start() {
  std::optional<SupervisorLink> ready = std::exchange(spare(), std::nullopt);
  return ready ? std::move(*ready) : spawn();
}

void SupervisorLink::start_spare() {
  try {
    spare() = start();
  } catch (const Error&) {
    spare().reset();  // The real start will say why.
  }
}

void SupervisorLink::drop_spare_if_dead() {
  if (const std::optional<SupervisorLink>& ready = spare();
      ready && is_readable(ready->channel.fd()))
    drop_spare();
}

void SupervisorLink::drop_spare() {
  spare().reset();
}

SupervisorLink SupervisorLink::run(RunRequest request, const std::vector<int>& fds) {
  SupervisorLink link = start();
  request.owns_scope = request.cgroup_parent.empty() && has_systemd_scopes() &&
                       move_to_scope(link.pid, {format("stockade-{}.scope", hex(random_bytes(8)))});
  send(link.channel, request::Run{std::move(request), fds});
  return link;
}

void SupervisorLink::wait_until_gone() {
  if (pid != 0) retry([&] { return waitpid(pid, nullptr, 0); });
  pollfd hangup{channel.fd(), POLLRDHUP, 0};
  if (pid == 0) retry([&] { return poll(&hangup, 1, -1); });
}

}  // namespace stockade::protocol

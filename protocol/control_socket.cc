#include "protocol/control_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/os/channel.h"
#include "protocol/control.h"
#include "protocol/message.h"
#include "protocol/supervisor_link.h"

namespace stockade::protocol {
namespace {

// The path goes through /proc, because the directory's own path may not fit in sun_path.
sockaddr_un address_in(int directory) {
  sockaddr_un address{AF_UNIX};
  format("{}/{}", proc_path(directory), kControlSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Returns the answer, or nothing if the supervisor has closed the connection.
std::optional<Message> ask_supervisor(Channel& supervisor, const auto& request,
                                      const WaitNotice& notice) {
  if (!send(supervisor, request)) return std::nullopt;
  BoundedWait(
      "the task's supervisor to answer",
      [&] {
        ucred peer{};
        socklen_t size = sizeof peer;
        check(getsockopt(supervisor.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size),
              "find the supervisor");
        return std::vector{peer.pid};
      },
      notice)
      .until_readable(supervisor.fd());
  return supervisor.receive();
}

}  // namespace

Fd listen_for_control(int task_directory) {
  Fd listener(
      check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  const sockaddr_un address = address_in(task_directory);
  check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "make the control socket");
  check(listen(listener.get(), SOMAXCONN), "listen on the control socket");
  return listener;
}

Fd connect_for_control(int task_directory, const WaitNotice& notice) {
  Fd connection(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  const sockaddr_un address = address_in(task_directory);
  const int result =
      connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (result < 0 && (errno == ENOENT || errno == ECONNREFUSED)) return {};
  check(result, "reach the task's supervisor");
  // The kernel accepts connections for a supervisor that is stopped or stuck. This request changes
  // nothing, and is answered in every state that allows any other.
  Channel supervisor(duplicate(connection.get()));
  if (!is<reply::Questions>(ask_supervisor(supervisor, request::Questions{}, notice))) return {};
  return connection;
}

reply::Entered enter_task(Channel& supervisor, const request::Enter& request) {
  if (supervisor.fd() < 0)
    throw Error(ErrorKind::kConflict, "the task is not running", "see its status", ECONNREFUSED);
  send(supervisor, request);
  return expect<reply::Entered>(supervisor);
}

std::optional<FrozenTask> freeze_task(int task_directory, const WaitNotice& notice) {
  Fd connection = connect_for_control(task_directory, notice);
  if (!connection) return std::nullopt;
  Channel supervisor(duplicate(connection.get()));
  std::optional<Message> answer = ask_supervisor(supervisor, request::Freeze{}, notice);
  if (!is<reply::Frozen>(answer)) return std::nullopt;
  const auto frozen = decode<reply::Frozen>(*answer);
  return FrozenTask{std::move(connection), frozen.layers.take(),
                    frozen.read_only ? frozen.read_only->take() : Fd()};
}

std::vector<std::string> run_sweep(const std::string& state, const WaitNotice& notice) {
  SupervisorLink link = SupervisorLink::start();
  send(link.channel, request::Sweep{state});
  const auto sweeper = [&] { return std::vector{link.pid}; };
  BoundedWait("the clean-up", sweeper, notice).until_readable(link.channel.fd());
  auto swept = expect<reply::Swept>(link.channel);
  link.wait_until_gone();
  return std::move(swept.failures);
}

void run_migration(const std::string& state, const std::string& id, const WaitNotice& notice) {
  SupervisorLink link = SupervisorLink::start();
  send(link.channel, request::Migrate{state, id});
  const auto supervisor = [&] { return std::vector{link.pid}; };
  BoundedWait("the migration of task " + id, supervisor, notice, kImageWaitLimits)
      .until_readable(link.channel.fd());
  expect<reply::Migrated>(link.channel);
  link.wait_until_gone();
}

}  // namespace stockade::protocol

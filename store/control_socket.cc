#include "store/control_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/os/channel.h"
#include "protocol/control.h"
#include "store/bounded_wait.h"
#include "store/task_record.h"

namespace stockade::store {
namespace {

sockaddr_un address_in(int directory) {
  sockaddr_un address{AF_UNIX};
  format("{}/{}", proc_path(directory), kControlSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Empty if the supervisor has closed the connection.
std::optional<Message> ask_supervisor(Channel& supervisor, std::string_view request) {
  if (!supervisor.send(request)) return std::nullopt;
  BoundedWait("the task's supervisor to answer", [&] {
    ucred peer{};
    socklen_t size = sizeof peer;
    check(getsockopt(supervisor.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size),
          "find the supervisor");
    return std::vector{peer.pid};
  }).until_readable(supervisor.fd());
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

Fd connect_for_control(int task_directory) {
  Fd connection(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  const sockaddr_un address = address_in(task_directory);
  const int result =
      connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (result < 0 && (errno == ENOENT || errno == ECONNREFUSED)) return {};
  check(result, "reach the task's supervisor");
  // The kernel accepts connections for a supervisor that is stopped or stuck. This request changes
  // nothing, and is answered in every state that allows any other.
  Channel supervisor(duplicate(connection.get()));
  const std::optional<Message> answer = ask_supervisor(supervisor, protocol::request::kQuestions);
  return answer && answer->type == protocol::request::kQuestions ? std::move(connection) : Fd();
}

std::vector<Fd> freeze_task(int task_directory) {
  Channel supervisor(connect_for_control(task_directory));
  std::optional<Message> answer =
      supervisor.fd() >= 0 ? ask_supervisor(supervisor, protocol::request::kFreeze) : std::nullopt;
  if (!answer || answer->type != protocol::reply::kFrozen) return {};
  answer->fds.insert(answer->fds.begin(), duplicate(supervisor.fd()));
  return std::move(answer->fds);
}

}  // namespace stockade::store

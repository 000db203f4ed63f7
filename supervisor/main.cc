// stockade-supervisor: the privileged process. A client starts one for each task, with an empty
// environment and a socket as descriptor 3.

#include <unistd.h>

#include <csignal>

#include "base/os/channel.h"
#include "protocol/control.h"
#include "supervisor/recovery.h"
#include "supervisor/task.h"

namespace stockade::supervisor {
namespace {

void serve(Channel& client) {
  close_all_but({kChannelFd});
  check(fcntl(kChannelFd, F_SETFD, FD_CLOEXEC), "keep the channel from children");
  check(chdir("/"), "leave the caller's directory");
  if (std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) throw Error::from_errno(errno, "ignore SIGPIPE");

  std::optional<Message> message = client.receive();
  if (!message) return;
  const bool is_known = protocol::dispatch(
      *message,
      [&](protocol::request::Run run) {
        Task(client, std::move(run.request), run.files.take()).run();
      },
      [&](const protocol::request::Sweep& sweep) {
        protocol::send(client, protocol::reply::Swept{recover_abandoned_tasks(sweep.state)});
      },
      [&](const protocol::request::Migrate& task) {
        migrate_stored_task(task.state, task.id);
        protocol::send(client, protocol::reply::Migrated{});
      });
  if (!is_known) throw Error(format("\"{}\" is not allowed before a task runs", message->type));
}

}  // namespace
}  // namespace stockade::supervisor

int main() {
  using namespace stockade;
  using namespace stockade::supervisor;
  Channel client{Fd(kChannelFd)};
  try {
    serve(client);
    return 0;
  } catch (...) {
    try {
      client.send_failure(current_error());
    } catch (...) {
      constexpr std::string_view kUsage = "stockade-supervisor is started by stockade\n";
      std::ignore = write(STDERR_FILENO, kUsage.data(), kUsage.size());
    }
    return store::kExitRefused;
  }
}

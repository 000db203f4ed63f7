// stockade-supervisor: the privileged process. A client starts one for each task, with an empty
// environment and a socket as descriptor 3.

#include <unistd.h>

#include <csignal>

#include "common/channel.h"
#include "common/requests.h"
#include "records/store.h"
#include "sandbox/cgroup/cgroup.h"
#include "supervisor/task.h"

namespace stockade {
namespace {

void run_task(Channel& client, const Value& request) {
  Task task(client, RunRequest::from(request));
  client.send(reply::kEnded, {{"result", task.run().to_value()}});
  task.release();
}

// One task's leftovers that will not go must not keep the others'.
void sweep(Channel& client, const std::string& state) {
  Value failures = Value::Array{};
  for (const Claim& claim : Store::abandoned_claims(state)) {
    try {
      for (const std::string& directory : claim.recorded_cgroups()) {
        remove_abandoned_cgroup(directory, claim.id());
      }
      Store(state).remove_task(claim);
    } catch (const Error& error) {
      failures.push(error.at(format("cleaning up after task {}", claim.id())).what());
    }
  }
  client.send(reply::kSwept, {{"failures", std::move(failures)}});
}

void serve(Channel& client) {
  close_all_but(kChannelFd);
  check(fcntl(kChannelFd, F_SETFD, FD_CLOEXEC), "keep the channel from children");
  check(chdir("/"), "leave the caller's directory");
  if (std::signal(SIGPIPE, SIG_IGN) == SIG_ERR) throw Error::from_errno(errno, "ignore SIGPIPE");

  std::optional<Message> message = client.receive();
  if (message && message->type == request::kHello) {
    client.send(request::kHello);
    message = client.receive();
  }
  if (!message) return;
  if (message->type == request::kRun) return run_task(client, message->body);
  if (message->type == request::kSweep) return sweep(client, message->body["state"].text());
  throw Error(format("\"{}\" is not allowed before a task runs", message->type));
}

}  // namespace
}  // namespace stockade

int main() {
  using namespace stockade;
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
    return kExitRefused;
  }
}

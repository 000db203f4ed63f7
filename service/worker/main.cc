// stockade-worker: carries out one call of the service, or sees one of its tasks through, or reads
// config.toml for the launcher.

#include <sys/prctl.h>
#include <unistd.h>

#include "base/console.h"
#include "base/json.h"
#include "base/os/process.h"
#include "base/plain.h"
#include "service/worker/call.h"
#include "service/worker/monitor_link.h"

namespace stockade::service {
namespace {

// An exec makes the saved id the effective one, and with no_new_privs it would make that the real
// one. So this is left to the worker, before it has read anything of its caller's.
void finish_confinement(int monitor) {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  check(setresuid(getuid(), geteuid(), getuid()), "set the saved user");
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
  die_with_parent(monitor);
}

void work(Channel& launcher) {
  check(fcntl(kChannelFd, F_SETFD, FD_CLOEXEC), "keep the channel from children");
  std::optional<Message> message = launcher.receive();
  if (!message) return;
  if (message->type == protocol::kRoster) {
    const auto service_spec = from_plain<protocol::ServiceSpec>(message->body["charter"]);
    const policies::Config config = policies::Config::read(
        service_spec.home.config, message->fds.empty() ? Fd() : message->take_fd(0));
    const protocol::CallerTable caller_table =
        roster_of(config, service_spec, message->body["is_root"].flag());
    launcher.send(protocol::kRoster, {{"roster", to_plain(caller_table)}});
    return;
  }
  const auto job = from_plain<protocol::Job>(parse_byte_json(read_all(message->take_fd(0).get())));
  MonitorLink monitor(launcher, job);
  if (job.is_confined) finish_confinement(launcher.fd());
  if (job.is_confined) deputy() = &monitor;
  if (job.kind == protocol::Job::Kind::kTask) return see_through(job);
  Channel front(message->take_fd(1));
  carry_out(job, front, job.is_confined ? -1 : message->fds.at(2).get());
}

}  // namespace
}  // namespace stockade::service

int main() {  // NOLINT(bugprone-exception-escape): with no launcher, there is nobody to tell.
  using namespace stockade;
  using namespace stockade::service;
  Channel launcher{Fd(kChannelFd)};
  try {
    close_all_but(kChannelFd);
    service::work(launcher);
    return 0;
  } catch (...) {
    if (launcher.send_failure(current_error())) return 1;
    tell(current_error());
    sleep(1);  // A task is tried again as soon as its worker has gone.
    return 1;
  }
}

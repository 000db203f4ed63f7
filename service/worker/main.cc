// stockade-worker: answers one call of the service, runs one of its tasks, or reads config.toml for
// the launcher.

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <memory>

#include "base/console.h"
#include "base/os/process.h"
#include "engine/remote/launcher_link.h"
#include "service/worker/call.h"
#include "service/worker/monitor_link.h"
#include "service/worker/queued_task.h"

namespace stockade::service {
namespace {

// The monitor cannot do this before the exec: an exec copies the effective id to the saved id, and
// under no_new_privs it would also reset the effective id to the real one.
void finish_confinement(int monitor) {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  check(setresuid(getuid(), geteuid(), getuid()), "set the saved user");
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
  die_with_parent(monitor);
}

void read_callers(Channel& launcher, const protocol::ReadCallers& request) {
  const policies::Config config = policies::Config::read(
      request.service.home.config, request.config ? request.config->take() : Fd());
  protocol::send(launcher, caller_table_of(config, request.service, request.is_root));
}

// An admitted user's service keeps its own queue, and starts its tasks through the launcher.
class AdmittedBroker : public ServiceBroker, public engine::LauncherLink {
 public:
  AdmittedBroker(const protocol::ServiceSpec& service, int queue_events)
      : ServiceBroker(queue_events), LauncherLink(open(service.launcher, service.home.own)) {}
};

std::unique_ptr<ServiceBroker> broker_for(const protocol::Job& job, const Channel& parent,
                                          int queue_events) {
  if (job.is_confined) return std::make_unique<MonitorLink>(duplicate(parent.fd()), job);
  if (job.service.launcher.empty()) return std::make_unique<ServiceBroker>(queue_events);
  return std::make_unique<AdmittedBroker>(job.service, queue_events);
}

void do_job(Channel& parent, const protocol::StartJob& start) {
  const auto job = protocol::unpack<protocol::Job>(start.job);
  if (job.is_confined) finish_confinement(parent.fd());
  std::unique_ptr<ServiceBroker> owned;
  try {
    owned = broker_for(job, parent, start.queue_events ? start.queue_events->get() : -1);
  } catch (const Error& error) {
    if (!start.front) throw;
    Channel(start.front->take()).send_failure(error);
    return;
  }
  const ServiceBroker& broker = *owned;
  if (job.kind == protocol::Job::Kind::kTask) return run_queued_task(job, broker);
  Channel front(start.front.value().take());
  answer_call(job, broker, front);
}

}  // namespace
}  // namespace stockade::service

int main() {  // NOLINT(bugprone-exception-escape): with no launcher, there is nobody to tell.
  using namespace stockade;
  Channel parent{Fd(kChannelFd)};
  try {
    close_all_but({kChannelFd});
    check(fcntl(kChannelFd, F_SETFD, FD_CLOEXEC), "keep the channel from children");
    std::optional<Message> message = parent.receive();
    if (!message) return 0;
    protocol::dispatch(
        *message,
        [&](const protocol::ReadCallers& request) { service::read_callers(parent, request); },
        [&](const protocol::StartJob& start) { service::do_job(parent, start); });
    return 0;
  } catch (...) {
    if (parent.send_failure(current_error())) return 1;
    tell(current_error());
    sleep(1);  // Or retries would spin: a task is tried again as soon as its worker has gone.
    return 1;
  }
}

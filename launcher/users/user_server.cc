#include "launcher/users/user_server.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/os/systemd.h"
#include "base/os/tree.h"
#include "launcher/users/disk_ceiling.h"
#include "launcher/users/user_monitor.h"
#include "protocol/supervisor_link.h"

namespace stockade::launcher {
namespace {

// The messages from the launcher to a user's server, and from that to a monitor.
struct ServeUser {
  static constexpr std::string_view kType = "serve";
  UserContext context;
};
struct TakeConnection {
  static constexpr std::string_view kType = "connection";
  protocol::AttachedFd connection;
};

Error too_busy() {
  return {ErrorKind::kBusy, "this user has too many commands waiting on the launcher",
          "try again when some have ended"};
}

int run_monitor(const UserContext& context, Fd socket) {
  close_all_but({socket.get()});
  setsid();
  check(dup2(STDIN_FILENO, STDERR_FILENO), "leave stderr");
  mask_signals(SIG_SETMASK, {});
  protocol::SupervisorLink::start_spare();
  Channel server(std::move(socket));
  const auto given = protocol::receive<TakeConnection>(server);
  protocol::SupervisorLink::drop_spare_if_dead();
  if (given) serve_connection(context, given->connection.take());
  return 0;
}

// No Process owns the monitor, since it must outlive this one. Returns an empty Fd on failure.
Fd fork_monitor(const UserContext& context) {
  auto [ours, theirs] = make_socket_pair();
  const pid_t pid = fork();
  if (pid != 0) return pid > 0 ? std::move(ours) : Fd();
  try {
    _exit(run_monitor(context, std::move(theirs)));
  } catch (...) {
    _exit(1);
  }
}

int run_server(Channel& launcher) {
  close_all_but({launcher.fd()});
  // A monitor must not keep the launcher's reader waiting for the end of its output.
  check(dup2(open_at(AT_FDCWD, "/dev/null", O_RDWR).get(), STDIN_FILENO), "leave stdin");
  check(dup2(STDIN_FILENO, STDOUT_FILENO), "leave stdout");
  die_with_parent(launcher.fd());
  const UserContext context = protocol::expect<ServeUser>(launcher).context;
  const Process disk_watch = Process::start([&]() -> int {
    die_with_parent(launcher.fd());
    close_all_but({});
    watch_disk(context);
  });
  const Fd signals = receive_signals({SIGCHLD});
  const size_t most_monitors = (size_t{4} * context.most_tasks) + 64;
  size_t monitors = 0;
  for (Fd ready;;) {
    if (!ready && monitors < most_monitors) {
      ready = fork_monitor(context);
      if (ready) ++monitors;
    }
    std::array<pollfd, 2> events = {{{signals.get(), POLLIN, 0}, {launcher.fd(), POLLIN, 0}}};
    check(retry([&] { return poll(events.data(), events.size(), -1); }), "wait");
    for (signalfd_siginfo delivered{}; read(signals.get(), &delivered, sizeof delivered) > 0;)
      continue;
    if (is_readable(disk_watch.fd())) return 1;
    while (waitpid(-1, nullptr, WNOHANG) > 0) --monitors;
    const bool has_lost_ready = ready && is_readable(ready.get());
    if (has_lost_ready) ready.close();
    if (has_lost_ready || !events[1].revents) continue;
    const auto given = protocol::receive<TakeConnection>(launcher);
    if (!given) return 0;
    Channel monitor(std::exchange(ready, {}));
    if (monitor.fd() < 0 || !protocol::send(monitor, *given))
      Channel(given->connection.take()).send_failure(too_busy());
  }
}

// In the user's slice, tasks count against whatever limits that has, and a restart of the
// launcher's unit leaves them alone. The scope is there already if earlier tasks are still running.
std::string scope_for(uid_t uid, pid_t server) {
  const SystemdScope scope{format("stockade-{}.scope", uid), format("user-{}.slice", uid)};
  move_to_scope(server, scope);
  std::string path = format("/sys/fs/cgroup/user.slice/{}/{}", scope.slice, scope.name);
  if (!status_at(AT_FDCWD, path))
    throw Error(format("systemd did not start {}", scope.name), "see journalctl");
  return path;
}

}  // namespace

UserServer::UserServer(uid_t uid, const protocol::launcher::Ceilings& ceilings,
                       const protocol::launcher::Start& settings)
    : ceilings_(ceilings) {
  constexpr uint64_t kUsualTasks = 1000;
  constexpr uint64_t kUsualProcesses = 32768;
  UserContext context{uid, settings.socket, format("{}/{}", settings.state, uid)};
  if (settings.users.empty())
    context.admission = format("{}/{}", protocol::launcher::kAdmittedUsers, uid);
  make_directories(context.stores(), S_IRWXU);
  struct statvfs disk{};
  check(statvfs(context.directory.c_str(), &disk), "look at the launcher's disk");
  context.most_tasks = ceilings.tasks.value_or(kUsualTasks);
  context.most_bytes = ceilings.disk.value_or(disk.f_blocks * disk.f_frsize / 2);

  std::pair<Fd, Fd> ends = make_socket_pair();
  process_ = std::make_unique<Process>(Process::start([&] {
    Channel launcher(std::move(ends.second));
    return run_server(launcher);
  }));
  const uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  cgroup_ = std::make_unique<sandbox::SharedCgroup>(
      sandbox::SharedCgroup::Request{
          context.cgroup_name(), ceilings.memory.value_or(memory / 5 * 4),
          ceilings.processes.value_or(kUsualProcesses),
          settings.is_activated && has_systemd_scopes() ? scope_for(uid, process_->pid()) : ""},
      process_->pid());
  context.cgroup_parent = cgroup_->parent_for_tasks();
  set_nonblocking(ends.first.get());
  channel_ = std::make_unique<Channel>(std::move(ends.first));
  protocol::send(*channel_, ServeUser{std::move(context)});
}

void UserServer::take(int connection) {
  try {
    if (protocol::send(*channel_, TakeConnection{connection})) return;
  } catch (const Error& error) {
    if (error.code() != EAGAIN) throw;
  }
  throw too_busy();
}

}  // namespace stockade::launcher

#include "sandbox/exec_reaper.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "protocol/init.h"
#include "sandbox/parent.h"
#include "sandbox/privileges.h"

namespace stockade::sandbox {
namespace {

// This process is a subreaper, so the children of each child that dies become its own.
void kill_descendants() {
  do {
    const std::string children = read_file(AT_FDCWD, "/proc/thread-self/children");
    for (const std::string_view pid : split(children, ' ')) {
      if (const auto child = parse_number<pid_t>(pid)) kill(*child, SIGKILL);
    }
  } while (waitpid(-1, nullptr, __WALL) > 0);
}

int enter(const Plan& plan, int init_pidfd, const std::vector<Fd>& cgroup_tasks,
          Channel& supervisor) {
  for (const Fd& tasks : cgroup_tasks) check(write(tasks.get(), "0", 1), "enter a cgroup");
  join_new_keyring();
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  check(setns(init_pidfd, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                              CLONE_NEWUTS | CLONE_NEWCGROUP),
        "enter the task's namespaces");
  close_all_but({supervisor.fd()});
  become_task_user(plan.identity);
  drop_privileges(plan);

  // Only a child is in the PID namespace, and so dies with it.
  if (check(fork(), "start the command") == 0)
    _exit(run_exec_reaper(plan, duplicate(supervisor.fd())));
  close(supervisor.fd());
  return wait(nullptr) < 0 ? 1 : 0;
}

}  // namespace

int run_exec_reaper(const Plan& plan, Fd socket) {
  Channel supervisor(std::move(socket));
  try {
    close_all_but({supervisor.fd()});
    sigset_t all;
    sigfillset(&all);
    check(sigprocmask(SIG_BLOCK, &all, nullptr), "block signals");
    check(setsid(), "make a session");
    check(prctl(PR_SET_NAME, "stockade-exec"), "name the exec reaper");
    check(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a reaper");
    CommandParent parent(plan, supervisor);
    if (!parent.next_request()) return 0;
    kill_descendants();
    protocol::send(supervisor, protocol::from_init::Exited{.signal = SIGKILL});
    return 0;
  } catch (...) {
    const Error error = current_error();
    kill_descendants();
    supervisor.send_failure(error);
    return 125;
  }
}

Process enter_as_other_user(const Plan& plan, int init_pidfd, int cgroup,
                            const std::vector<Fd>& cgroup_tasks, Fd socket) {
  Channel supervisor(std::move(socket));
  const auto body = [&] {
    try {
      return enter(plan, init_pidfd, cgroup_tasks, supervisor);
    } catch (const Error& error) {
      supervisor.send_failure(error);
      return 125;
    }
  };
  return Process::start(body, {0, cgroup});
}

}  // namespace stockade::sandbox

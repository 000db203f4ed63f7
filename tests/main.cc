// Runs the tests in a world of their own. It needs root to make one.
//
//   --ordinary-user  runs them as a user with no privilege
//   --launcher       runs them as such a user, whom a launcher has admitted
//   --delegate       gives that user the tests' cgroup; for pure cgroup v2
//   --own-disk       keeps their files on a file system of their own, which the soak fills

#include <grp.h>
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/links.h"
#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "sandbox/cgroup/versions.h"
#include "sandbox/mount.h"
#include "sandbox/network.h"
#include "tests/support/child.h"
#include "tests/support/world.h"

namespace stockade::test {
namespace {

World the_world;

// On pure v2, only a cgroup with no process of its own can hand controllers down.
std::vector<std::string> make_cgroups(const std::string& name) {
  const sandbox::Hierarchies found = sandbox::find_hierarchies(
      read_file(AT_FDCWD, "/proc/self/cgroup"), sandbox::read_mount_table());
  std::set<std::string> paths;
  if (found.contains("memory")) {
    for (const char* controller : {"memory", "pids", "cpu", "cpuacct", ""}) {
      if (found.contains(controller)) paths.insert(join_path(found.at(controller).own, name));
    }
  } else {
    std::string parent = found.at("").own;
    while (read_file(AT_FDCWD, parent + "/cgroup.subtree_control").find("memory") ==
           std::string::npos) {
      parent = parent_path(parent);
    }
    paths.insert(join_path(parent, name));
  }
  for (const std::string& path : paths) make_directories(path + "/runner", 0755);
  return {paths.begin(), paths.end()};
}

void remove_cgroup(const std::string& path) {
  for (const std::string& name : list_directory(open_at(AT_FDCWD, path, O_PATH).get())) {
    const std::string child = join_path(path, name);
    if (open_if_present(AT_FDCWD, child, O_PATH | O_DIRECTORY)) remove_cgroup(child);
  }
  check(rmdir(path.c_str()), "remove {}", path);
}

// The checkout may be where an ordinary user cannot go.
std::string show(const std::string& directory, const std::string& at) {
  make_directories(at, 0755);
  sandbox::Mount::bind(AT_FDCWD, directory, sandbox::kReadOnlyMount).attach(AT_FDCWD, at);
  return at;
}

void run_script(const std::string& script) {
  const Outcome outcome = Child({{"sh", "-c", script}, {"PATH=/usr/sbin:/usr/bin"}}).finish();
  if (outcome.code != 0) throw Error(outcome.err);
}

// Private addresses, any port for anybody, and a resolver that asks only the tests' own server.
void furnish_network(const std::string& base) {
  write_setting(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
  run_script("ip address add 10.83.0.1 dev lo && ip address add fd83::1 dev lo nodad");
  for (const auto& [name, text] :
       {std::pair{"resolv.conf", "nameserver 127.0.0.1\n"},
        {"hosts", "127.0.0.1 localhost\n10.83.0.1 listed.test # Private.\n"}}) {
    create_file(AT_FDCWD, join_path(base, name), text, 0644);
    sandbox::Mount::bind(AT_FDCWD, join_path(base, name), sandbox::kReadOnlyMount)
        .attach(AT_FDCWD, real_path(join_path("/etc", name)));
  }
}

// The image is sparse, and space that is only reserved in it takes none of the machine's.
void mount_own_disk(const std::string& image) {
  run_script(
      format("mke2fs -q -t ext4 {0} 16G && mount -o loop {0} {1}", image, the_world.scratch));
  the_world.has_own_disk = true;
}

void become_ordinary(bool delegate) {
  check(chown(the_world.scratch.c_str(), kTestUser, kTestUser), "hand over the scratch directory");
  if (delegate) {
    for (const char* file : {"", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"}) {
      check(chown(join_path(the_world.cgroups.at(0), file).c_str(), kTestUser, kTestUser),
            "delegate");
    }
  }
  check(setgroups(0, nullptr), "clear groups");
  check(setresgid(kTestUser, kTestUser, kTestUser), "change group");
  check(setresuid(kTestUser, kTestUser, kTestUser), "change user");
  check(prctl(PR_SET_DUMPABLE, 1), "stay dumpable");
  the_world.is_root = the_world.is_privileged = false;
  the_world.has_budgets = delegate;
}

// The tests themselves may read the launcher's files, to see what is left. No child of theirs may.
void become_admitted(const std::string& base) {
  the_world.launcher = base + "/launcher.sock";
  the_world.stores = format("{}/launcher/{}/stores", base, kTestUser);
  const std::string disk = the_world.has_own_disk ? the_world.scratch + "/launcher" : "";
  make_directories(base + "/launcher", S_IRWXU);
  if (!disk.empty()) {
    make_directories(disk, S_IRWXU);
    sandbox::Mount::bind(AT_FDCWD, disk, sandbox::kWritableMount)
        .attach(AT_FDCWD, base + "/launcher");
  }
  run_script(format(
      "setsid -f {} launcher --socket {} --state {}/launcher --user {} --disk 1T >/dev/null 2>&1",
      the_world.stockade(), the_world.launcher, base, kTestUser));
  eventually([] { return status_at(AT_FDCWD, the_world.launcher).has_value(); });
  check(prctl(PR_SET_KEEPCAPS, 1), "keep capabilities");
  become_ordinary(false);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  sets[0].permitted = sets[0].effective = CAP_TO_MASK(CAP_DAC_READ_SEARCH);
  check(syscall(SYS_capset, &header, sets.data()), "keep one capability");
  the_world.is_privileged = the_world.has_budgets = true;
}

// PID 1 of the world: it builds it, runs the tests in a child, and reaps orphans.
int run_world(const std::string& base, const std::set<std::string>& options) {
  check(prctl(PR_SET_PDEATHSIG, SIGKILL), "die with the runner");
  for (const std::string& cgroup : the_world.cgroups) {
    write_setting(AT_FDCWD, cgroup + "/runner/cgroup.procs", "0");
  }
  sandbox::enter_empty_network();
  sandbox::enter_private_mounts();
  furnish_network(base);
  sandbox::Mount::create("proc", {}, sandbox::kWritableMount).attach(AT_FDCWD, "/proc");
  if (access("/run/systemd", F_OK) == 0) {  // The machine's own is not the tests' to ask.
    const sandbox::Mount blank =
        sandbox::Mount::create("tmpfs", {{"mode", "755"}}, sandbox::kWritableMount);
    make_directory(blank.fd(), "system", 0755);
    blank.attach(AT_FDCWD, "/run/systemd");
  }
  if (access("/dev/net/tun", F_OK) == 0) {  // Open to all, as udev has it and a container may not.
    const sandbox::Mount devices =
        sandbox::Mount::create("tmpfs", {{"mode", "755"}}, MOUNT_ATTR_NOSUID);
    check(
        mknodat(devices.fd(), "tun", S_IFCHR, status_at(AT_FDCWD, "/dev/net/tun").value().st_rdev),
        "make a TUN device");
    check(fchmodat(devices.fd(), "tun", 0666, 0), "open up a TUN device");
    devices.attach(AT_FDCWD, "/dev/net");
  }
  the_world.programs = show(parent_path(parent_path(sibling_program("x"))), base + "/programs");
  the_world.sources = show(STOCKADE_SOURCES, base + "/sources");
  the_world.scratch = base + "/scratch";
  make_directories(the_world.scratch, 0755);
  if (options.contains("--own-disk")) mount_own_disk(base + "/disk");

  const pid_t tests = check(fork(), "start the tests");
  if (tests == 0) {
    if (options.contains("--ordinary-user")) become_ordinary(options.contains("--delegate"));
    if (options.contains("--launcher")) become_admitted(base);
    check(chdir(the_world.scratch.c_str()), "enter the scratch directory");
    std::exit(RUN_ALL_TESTS());
  }
  int status = 0;
  while (check(wait(&status), "wait") != tests) {
  }
  return status == 0 ? 0 : 1;
}

int run(const std::set<std::string>& options) {
  if (geteuid() != 0) throw Error("the tests need root, to isolate themselves: use ./dev test");
  umask(022);
  std::signal(SIGPIPE, SIG_IGN);
  const std::string name = "tests-" + hex(random_bytes(4));
  const std::string base = "/var/tmp/stockade-" + name;
  make_directories(base, 0755);
  the_world.cgroups = make_cgroups(name);

  const auto body = [&] {
    try {
      return run_world(base, options);
    } catch (const Error& error) {
      std::cerr << error.what() << '\n';
      return 1;
    }
  };
  Process init = Process::start(body, {CLONE_NEWPID});
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);  // Stay to clean up.
  const Exit exit = init.wait();
  for (const std::string& cgroup : the_world.cgroups) remove_cgroup(cgroup);
  remove_tree(open_at(AT_FDCWD, parent_path(base), O_PATH).get(), base_name(base));
  return exit.code.value_or(1);
}

}  // namespace

const World& world() {
  return the_world;
}

}  // namespace stockade::test

int main(int argc, char** argv) {
  try {
    testing::InitGoogleTest(&argc, argv);
    return stockade::test::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

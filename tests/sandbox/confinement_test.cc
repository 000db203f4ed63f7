// Promises 2 and 3: the task is unprivileged, and sees only what it is granted.

#include <unistd.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using Confinement = Scratch;
using RootConfinement = Scratch;

pid_t init_of(const Child& task) {
  return children_of(children_of(task.pid()).at(0)).at(0);
}

pid_t command_of(const Child& task) {
  return children_of(init_of(task)).at(0);
}

TEST_F(Confinement, EveryNamespaceIsNew) {
  for (const char* kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    const std::string script = format("readlink /proc/self/ns/{}", kind);
    const Outcome inside = run(script);
    EXPECT_TRUE(inside.out.starts_with(kind)) << inside;
    EXPECT_NE(inside.out, host(script));
  }
}

TEST_F(Confinement, NeitherTheCommandNorInitHasACapability) {
  const std::string none = "0000000000000000\n";
  for (const char* process : {"self", "1"}) {
    EXPECT_TRUE(
        printed(run(format("grep -E '^(Cap|NoNewPrivs)' /proc/{}/status | cut -f2", process)),
                format("{0}{0}{0}{0}{0}1\n", none)));
  }
}

TEST_F(Confinement, RootInsideKeepsSixCapabilitiesAndCannotRemount) {
  EXPECT_TRUE(
      printed(run({"--user", "root"}, "id -u; grep -E '^Cap(Eff|Bnd)' /proc/self/status | cut -f2"),
              "0\n00000000000000eb\n00000000000000eb\n"));
  EXPECT_TRUE(printed(
      run({"--user", "root"}, "! mount -o remount,rw / && ! touch /etc/x && echo held"), "held\n"));
}

TEST_F(Confinement, TheResultSaysWhatWasEnforced) {
  const Value enforced = run("true").result["enforced"];
  EXPECT_EQ(enforced["namespaces"].items().size(), 7U);
  EXPECT_TRUE(enforced["seccomp"].flag());
  EXPECT_EQ(enforced["identity"].text(), world().is_privileged ? "distinct" : "caller");
  EXPECT_EQ(enforced["cgroup"].text() != "none", world().has_budgets);
}

TEST_F(Confinement, HostFilesAreSeenOnlyOnceGranted) {
  write(outside_ + "/canary", "outside\n");
  write(home_ + "/.ssh/key", "home\n");
  const std::string script = format("cat {}/canary ~/.ssh/key", outside_);
  const Outcome denied = run(script);
  EXPECT_EQ(denied.out, "");
  EXPECT_TRUE(contains(denied.err, "No such file"));
  EXPECT_TRUE(printed(run({"--read", outside_, "--read", "~/.ssh"}, script), "outside\nhome\n"));
}

TEST_F(Confinement, TheRootIsMinimalAndOnlyScratchSpaceIsWritable) {
  EXPECT_TRUE(printed(run({"--mode", "none"}, "ls / | grep -Ev '^(s?bin|lib.*|opt)$' | xargs"),
                      "dev etc proc run sys tmp usr var\n"));
  EXPECT_TRUE(
      printed(run("ls /dev | xargs; ls /etc | grep -cE 'shadow|ssh|apt|machine-id'; true"),
              "fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero\n0\n"));
  EXPECT_TRUE(
      printed(run({"--mode", "none"}, "awk '$6 ~ /^rw/ {print $5}' /proc/self/mountinfo | sort"),
              format("/dev/mqueue\n/dev/pts\n/dev/shm\n/proc\n/tmp\n/var/tmp\n{}\n", home_)));
  EXPECT_TRUE(printed(
      run("awk '$6 !~ /nosuid/ || ($6 !~ /nodev/ && $5 !~ /^.dev./)' /proc/self/mountinfo"), ""));
}

TEST_F(Confinement, NoHostProcessIsSeen) {
  EXPECT_TRUE(printed(run("echo /proc/[0-9]*"), "/proc/1 /proc/2\n"));
}

TEST_F(Confinement, InitCannotBeReadOrKilled) {
  for (const char* user : {"user", "root"}) {
    EXPECT_TRUE(printed(run({"--user", user},
                            "kill -KILL 1; kill -STOP 1; kill -TERM 1; ! cat /proc/1/environ && "
                            "! ls /proc/1/root/ && ! readlink /proc/1/fd/0 && cat /proc/$$/comm"),
                        "sh\n"));
  }
}

TEST_F(Confinement, OnlyDeclaredVariablesArrive) {
  environment_ = environment_ + Words{"SECRET=dummy", "TERM=vt100"};
  EXPECT_TRUE(printed(run_words({}, {"sh", "-c", "env | cut -d= -f1 | sort | xargs"}),
                      "HOME LOGNAME PATH PWD TERM USER\n"));
  EXPECT_TRUE(printed(run({"--env", "SECRET", "--env", "A=b=c", "--env", "UNSET"},
                          "echo $SECRET $A ${UNSET-absent}"),
                      "dummy b=c absent\n"));
}

TEST_F(Confinement, TheCallersDescriptorsDoNotArrive) {
  write(outside_ + "/canary", "outside\n");
  EXPECT_EQ(host("exec 3<../outside/canary 9<../outside; $S -- sh -c 'ls /proc/$$/fd; :' | xargs"),
            "0 1 2\n");
  // Not even as stdin: reopening that would give the file itself, for writing too.
  host("$S -- sh -c 'readlink /proc/self/fd/0 | grep pipe:' <../outside/canary");
}

TEST_F(Confinement, StockadesOwnDirectoriesStayHiddenInsideAWorkspace) {
  state_ = workspace_ + "/a/state";
  environment_[2] = "STOCKADE_HOME=" + state_;
  write(state_ + "/config.toml", "# dummy secret\n");
  write("a/plain", "plain\n");
  for (const char* mode : {"copy", "in-place", "read-only"}) {
    EXPECT_TRUE(
        printed(run({"--mode", mode}, "cat a/plain; cat a/state/config.toml; ls -A a/state; true"),
                "plain\n"))
        << mode;
  }
  EXPECT_EQ(run("true").result["enforced"]["workspace"].text(), "overlay");
  run({"--mode", "in-place"}, "mv a b; mkdir -p a/state; echo planted >a/state/config.toml");
  EXPECT_EQ(host("cat a/state/config.toml"), "# dummy secret\n");
  EXPECT_TRUE(refused(run({"--read", "a/state/tasks"}, "echo ran"), {"Stockade's own directory"}));
}

TEST_F(Confinement, ATaskCannotPlantTheOperatorsConfiguration) {
  environment_.erase(environment_.begin() + 2);
  state_ = home_ + "/.local/state/stockade";
  EXPECT_TRUE(printed(run({"--write", "~"},
                          "echo ok >~/plain; mkdir -p ~/.config/stockade; "
                          "echo planted >~/.config/stockade/config.toml; cat ~/plain"),
                      "ok\n"));
  EXPECT_EQ(host("ls -A ~/.config/stockade"), "");
}

TEST_F(Confinement, LandlockKeepsTheSupervisorsProgramOutOfReach) {
  const Outcome outcome = run_words({}, {"/proc/self/exe"});
  EXPECT_TRUE(outcome.result["enforced"]["landlock"].flag());
  EXPECT_EQ(outcome.code, 126) << outcome;
}

TEST_F(Confinement, TheSupervisorAndInitHoldNothingOfTheCallersEnvironment) {
  environment_.emplace_back("SECRET=dummy");
  Child task = start({}, "echo ready; cat");
  task.await_output("ready");
  EXPECT_EQ(read_file(AT_FDCWD, format("/proc/{}/environ", children_of(task.pid()).at(0))), "");
  EXPECT_EQ(finish(task).code, 0);
}

TEST_F(RootConfinement, LiveTasksHaveDistinctHostIdsAndNoGroups) {
  std::vector<Child> tasks;
  std::set<std::string> ids;
  for (const char* user : {"user", "user", "root", "root"}) {
    Child& task = tasks.emplace_back(start({"--user", user}, "echo ready; cat"));
    task.await_output("ready");
    const std::string id = status_field(command_of(task), "Uid");
    EXPECT_GT(std::stol(id), 65535);
    EXPECT_TRUE(ids.insert(id).second);
    EXPECT_EQ(status_field(command_of(task), "Groups"), "");
  }
  for (Child& task : tasks) EXPECT_EQ(finish(task).code, 0);
}

TEST_F(RootConfinement, SystemDirectoriesShowOnlyWhatEveryoneMayRead) {
  host(
      "mkdir ../outside/local; cd ../outside/local; echo public >public; echo private >private; "
      "chmod 640 private");
  const Outcome outcome = try_host(
      "unshare -m sh -c 'mount --bind ../outside/local /usr/local; "
      "$S --user root -- sh -c \"cd /usr/local; cat public private; touch new\"'");
  EXPECT_EQ(outcome.out, "public\n") << outcome;
  EXPECT_TRUE(contains(outcome.err, "Permission denied"));
  EXPECT_TRUE(contains(outcome.err, "Read-only"));
}

TEST_F(RootConfinement, RootInsideCanChown) {
  EXPECT_TRUE(
      printed(run({"--user", "root"}, "touch f && chown 1234:4 f && stat -c %u:%g f"), "1234:4\n"));
}

TEST_F(RootConfinement, BehindSudoPathsAreTheCallers) {
  environment_ = environment_ + Words{"SUDO_UID=70000", "SUDO_GID=4321", "SUDO_HOME=" + home_};
  host(
      "echo mine >mine; chown -R 70000 .; chmod 600 mine; echo roots >roots; chmod 640 roots; "
      "mkdir -m 700 ../outside/roots; echo '' >../outside/roots/p.toml");
  const auto as_caller = [&](const Words& flags, const std::string& script) {
    return Child(launch(run_line(flags) + Words{"--", "sh", "-c", script})).finish();
  };
  EXPECT_TRUE(printed(as_caller({}, "id -u; echo more >>mine; cat mine; ! cat roots"),
                      "70000\nmine\nmore\n"));
  EXPECT_TRUE(printed(as_caller({"--user", "root"}, "! cat roots"), ""));
  EXPECT_TRUE(
      refused(as_caller({"--read", outside_ + "/roots"}, "echo ran"), {"Permission denied"}));
  EXPECT_TRUE(refused(as_caller({"--policy", outside_ + "/roots/p.toml"}, "echo ran"),
                      {"Permission denied"}));
  EXPECT_TRUE(refused(as_caller({"--result", outside_ + "/r"}, "echo ran"), {"Permission denied"}));
  EXPECT_EQ(as_caller({"--mode", "in-place", "--result", "r"}, "touch new").code, 0);
  EXPECT_EQ(host("stat -c %u:%g new r"), "70000:4321\n70000:4321\n");
}

}  // namespace
}  // namespace stockade::test

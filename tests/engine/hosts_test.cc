// Hosts that lack something, each made in namespaces of the test's own; and `doctor`.

#include "base/json.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

class Hosts : public Scratch {
 protected:
  static Value layer(const Outcome& doctor, const std::string& name) {
    const Value report = parse_json(doctor.out, "doctor");
    for (const Value& entry : report["layers"].items()) {
      if (entry["name"].text() == name) return entry;
    }
    return {};
  }

  // Runs a script as root of a user and mount namespace, or with real root just the latter.
  Outcome in_namespace(const std::string& script) const {
    return try_host(
        format("unshare -m{} sh -ec {}", world().is_root ? "" : "Ur", shell_quoted(script)));
  }
};
using UserHosts = Hosts;
using RootHosts = Hosts;
using CgroupsV2 = Hosts;

class Systemd : public Hosts {
 protected:
  void SetUp() override {
    Hosts::SetUp();
    environment_.push_back("XDG_RUNTIME_DIR=" + outside_);
    ASSERT_EQ(run("true").code, 0);  // With no manager to ask. It also hands the controllers down.
    manager_ = std::make_unique<Child>(
        launch({"sh", "-ec",
                format("mkdir {0}$$; echo 0 >{0}$$/cgroup.procs; exec /lib/systemd/systemd "
                       "--user --unit=paths.target",
                       world().cgroups.at(0) + "/manager")}));
    ASSERT_TRUE(eventually(
        [&] { return try_host("systemctl --user is-active paths.target").code == 0; }, 120));
  }

  void TearDown() override {
    if (manager_) manager_->kill(SIGTERM);
    if (manager_) manager_->finish();
    Hosts::TearDown();
  }

  std::unique_ptr<Child> manager_;
};

TEST_F(Hosts, DoctorReportsWhatTasksReallyGet) {
  const Outcome doctor = stockade({"doctor", "--json"});
  EXPECT_EQ(doctor.code, world().has_budgets ? 0 : 1) << doctor;
  for (const char* name : {"namespaces", "seccomp", "workspace", "overlay", "write_grants"}) {
    EXPECT_TRUE(layer(doctor, name)["ok"].flag()) << name;
  }
  EXPECT_EQ(layer(doctor, "cgroup")["ok"].flag(), world().has_budgets);
  for (const char* name : {"identity", "directory_rename", "root_inside"}) {
    EXPECT_EQ(layer(doctor, name)["ok"].flag(), world().is_privileged) << name;
    EXPECT_EQ(layer(doctor, name)["cure"].text().empty(), world().is_privileged) << name;
  }
}

TEST_F(UserHosts, ForbiddenUserNamespacesAreNamed) {
  const std::string forbid = "echo 0 >/proc/sys/user/max_user_namespaces; ";
  EXPECT_TRUE(refused(in_namespace(forbid + "$S -- echo ran"), {"user.max_user_namespaces"}));
  const Outcome doctor = in_namespace(forbid + world().stockade() + " doctor");
  EXPECT_EQ(doctor.code, 1);
  EXPECT_TRUE(contains(doctor.out, "user.max_user_namespaces"));
  EXPECT_TRUE(printed(in_namespace("$S -- echo ran"), "ran\n"));
}

// The kernel refuses user namespaces in a chroot with the errno that AppArmor gives.
TEST_F(UserHosts, UbuntusAppArmorSwitchIsKnown) {
  const std::string enter =
      "mount --rbind / ../outside; chroot ../outside $S --mode none -- echo ran";
  EXPECT_TRUE(refused(in_namespace(enter), {"chroot"}));
  EXPECT_TRUE(
      refused(in_namespace("mount -t tmpfs none /proc/sys/kernel; "
                           "echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; " +
                           enter),
              {"apparmor_restrict_unprivileged_userns=0"}));
}

TEST_F(Hosts, AMaskedProcIsExplainedAndTheOuterOneNeverUsed) {
  // The kernel is satisfied by any /proc that is whole, so the machine's must be masked too.
  const Outcome outcome = in_namespace(
      world().is_root
          ? "umount -l /proc; mount --bind /dev/null /proc/version; mount -t proc none /proc; "
            "mount --bind /dev/null /proc/version; $S -- sh -c 'echo /proc/[0-9]*'"
          : "mount --bind /dev/null /proc/version; $S -- sh -c 'echo /proc/[0-9]*'");
  if (outcome.code == 0) {
    EXPECT_EQ(outcome.out, "/proc/1 /proc/2\n");
  } else {
    EXPECT_TRUE(refused(outcome, {"/proc is masked", "systempaths=unconfined"}));
  }
  EXPECT_TRUE(outcome.code != 0 || !world().is_root) << outcome;
}

TEST_F(RootHosts, AContainerWithoutCgroupsExplainsAndRunsUnderAuto) {
  const std::string hide =
      "mount -t tmpfs none /sys/fs/cgroup; for m in $(awk '$3 ~ /^cgroup/ {print $2}' "
      "/proc/mounts); do mkdir -p $m; done; ";
  EXPECT_TRUE(refused(in_namespace(hide + "$S -- echo ran"), {"cgroup", "--confinement auto"}));
  EXPECT_TRUE(printed(in_namespace(hide + "$S --confinement auto -- echo ran"), "ran\n"));
}

TEST_F(RootHosts, DoctorWarnsOfEachSettingThatWeakensAPromise) {
  const auto warnings_with = [&](const std::string& pattern, const std::string& number) {
    write("pattern", pattern);
    write("number", number);
    const Outcome outcome = in_namespace(
        format("mount --bind pattern /proc/sys/kernel/core_pattern; "
               "for name in fs/protected_hardlinks vm/mmap_min_addr kernel/randomize_va_space; do "
               "mount --bind number /proc/sys/$name; done; {} doctor --json",
               world().stockade()));
    return to_json(parse_json(outcome.out, "doctor")["warnings"]);
  };
  const std::string all = warnings_with("|/usr/share/apport/apport %p\n", "0\n");
  for (const char* part : {"core_pattern is |/usr", "hardlinks is 0", "addr is 0", "space is 0"})
    EXPECT_TRUE(contains(all, part));
  EXPECT_TRUE(contains(warnings_with("@/run/cores\n", "1\n"), "core_pattern is @/run"));
  EXPECT_EQ(warnings_with("core\n", "1\n"), "[]");
}

TEST_F(RootHosts, TheHostsRootIsNeverLentToATask) {
  EXPECT_TRUE(
      refused(try_host("unshare -Ur $S --confinement auto -- echo ran"), {"the host's root"}));
}

TEST_F(RootHosts, TheHostsTimeZoneAppliesAndItsResolverIsUntouched) {
  const std::string etc =
      "cd ../outside; mkdir -p etc; ln -sf /usr/share/zoneinfo/Asia/Tokyo etc/localtime; "
      "ln -sf /run/resolver.conf etc/resolv.conf; mount --bind etc /etc; mount -t tmpfs none /run; "
      "echo 'search host.test' >/run/resolver.conf; ";
  EXPECT_TRUE(printed(in_namespace(etc + "$S -- date +%Z; TZ=America/Bogota $S -- date +%Z"),
                      "JST\n-05\n"));
  EXPECT_TRUE(printed(in_namespace(etc + "$S -- sh -c 'getent hosts stockade | wc -l; ! echo x "
                                         ">/etc/resolv.conf'; cat /run/resolver.conf"),
                      "1\nsearch host.test\n"));
}

TEST_F(CgroupsV2, TheConfiguredParentIsUsedOrRefused) {
  const std::string parent = world().cgroups.at(0) + "/chosen";
  EXPECT_EQ(run("true").result["enforced"]["cgroup_parent"].text(), world().cgroups.at(0));
  write(state_ + "/config.toml", format("cgroup.parent = '{}'\n", parent));
  EXPECT_TRUE(refused(run("echo ran"), {"cgroup.parent"}));
  host("mkdir " + parent);
  const Value enforced = run("true").result["enforced"];
  EXPECT_EQ(enforced["cgroup"].text(), "v2");
  EXPECT_EQ(enforced["cgroup_parent"].text(), parent);
  host("rmdir " + parent);
}

TEST_F(Systemd, AUserManagerIsAskedForAScope) {
  const Outcome outcome = run(with_probe({"--memory", "32M"}), "/probe allocate 96");
  EXPECT_EQ(outcome.result["limit"].text(), "memory") << outcome;
  EXPECT_TRUE(outcome.result["enforced"]["cgroup_parent"].text().ends_with(".scope")) << outcome;
  EXPECT_TRUE(printed(run({"--memory", "32M"}, "echo ran"), "ran\n"));
}

// The manager is a user's, so the unit loses root's home.
TEST_F(Systemd, TheShippedUnitServesAndItsRestartStopsNoTask) {
  host(format(R"(mkdir -p $XDG_RUNTIME_DIR/systemd/user
    sed 's|@bindir@|{}|; /HOME=/d; s/^After=.*/DefaultDependencies=no/' \
      {}/packaging/stockade.service.in >$XDG_RUNTIME_DIR/systemd/user/stockade.service
    systemctl --user daemon-reload && systemctl --user start stockade)",
              world().programs, world().sources));
  const auto call = [&](const std::string& route) {
    return try_host(format("curl -s --unix-socket {}/service.sock localhost/v1/{}", state_, route));
  };
  const auto is_serving = [&] { return call("health").code == 0; };
  ASSERT_TRUE(eventually(is_serving, 60));
  const std::string task = "tasks/" + parse_json(call("tasks -d {}").out, "task")["id"].text();
  EXPECT_TRUE(contains(call(task + "'?wait=60&until=started'").out, "\"running\""));

  host("systemctl --user restart stockade");
  ASSERT_TRUE(eventually(is_serving, 60));
  EXPECT_TRUE(
      contains(call(task + R"(/exec -d '{"command": ["expr", "611", "*", "7"]}')").out, "4277"));
  EXPECT_EQ(stockade({"cancel", "last"}).code, 0);
}

}  // namespace
}  // namespace stockade::test

// What root in an image may do, and that none of it reaches the host.

#include "base/text.h"
#include "tests/support/imaged.h"

namespace stockade::test {
namespace {

class RootOfImages : public Imaged {
 protected:
  void SetUp() override {
    Imaged::SetUp();
    images("import_with setpriv setcap getcap setfacl getfacl perl");
  }

  Words as(const std::string& user, const Words& more = {}) const {
    return Words{"--image", "base", "--mode", "none", "--user", user} + more;
  }
  static constexpr const char* kRights =
      "busybox grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | busybox cut -f2";
  static constexpr const char* kMake =
      "mkdir /d; busybox chgrp app /d; busybox chmod 2770 /d; busybox cp /bin/setpriv /su; busybox "
      "chmod 4755 /su; "
      "busybox cp /bin/setpriv /able; setcap cap_setuid+ep /able; setfacl -m u:app:rw /app/main; "
      "perl -e 'rename q(/app), q(/moved) or die $!'; ";
  static constexpr const char* kLook =
      "stat -c '%a %G' /d /su; getcap /able; getfacl -cp /moved/main | busybox grep app; ls "
      "/moved/old; test ! -e /app";
  static constexpr const char* kSeen =
      "2770 app\n4755 root\n/able cap_setuid=ep\nuser:app:rw-\nfile\n";
};

TEST_F(RootOfImages, WhatDockersRootCanMakeIsKeptByAForkAndACommit) {
  EXPECT_TRUE(printed(
      run(as("root", {"--volume", "v:/v", "--name", "first"}), std::string(kMake) + kLook), kSeen));
  EXPECT_TRUE(printed(stockade({"fork", "first", "--", "sh", "-c", kLook}), kSeen));
  images(
      "stockade cp first:/moved/old/file copied; test $(cat copied) = old; stockade image commit "
      "first next");
  EXPECT_TRUE(printed(run({"--image", "next", "--mode", "none"}, kLook), kSeen));
}

TEST_F(RootOfImages, SudoLeadsToRootInsideAndNoFurther) {
  run(as("root", {"--name", "first"}), kMake);
  images("stockade image commit first base");
  const std::string docker = "00000000a00405fb\n";  // Less NET_RAW and MKNOD.
  const std::string none = "0000000000000000\n";
  EXPECT_TRUE(printed(run(as("root"), kRights), docker + docker + "1\n"));
  EXPECT_TRUE(printed(run(as("app"), kRights), none + none + "1\n"));
  EXPECT_TRUE(printed(run(as("app", {"--sudo"}), kRights), none + docker + "0\n"));
  EXPECT_TRUE(printed(run(as("root", {"--sudo"}), kRights), docker + docker + "0\n"));
  for (const char* program : {"/su", "/able"}) {
    const std::string become = format("{} --reuid=0 sh -c \"{}\"", program, kRights);
    EXPECT_NE(run(as("app"), become).code, 0);
    EXPECT_TRUE(printed(run(as("app", {"--sudo"}), become), docker + docker + "0\n"));
  }
  const std::string id = detach(as("app", {"--sudo"}));
  const std::string limits = R"(busybox grep Seccomp: /proc/self/status
    test $(busybox awk '$1 == 0 { print $2 }' /proc/self/uid_map) -gt 65535 &&
    ! cat /proc/1/environ 2>/dev/null && ! busybox mount -t tmpfs x /tmp 2>/dev/null &&
    ! busybox mknod /null c 1 3 2>/dev/null && ! busybox mknod /dev/disk b 1 0 2>/dev/null)";
  EXPECT_TRUE(printed(stockade({"exec", id, "--", "/su", "--reuid=0", "sh", "-c", limits}),
                      "Seccomp:\t2\n"));
  stockade({"cancel", "--grace=0", id});
  EXPECT_TRUE(refused(run({"--sudo"}, "true"), {"process.sudo", "--image"}));
}

TEST_F(RootOfImages, TheHostGainsNoBitAndNoCapability) {
  host(
      "mkdir ../outside/shared; cp /bin/true ../outside/shared/theirs; chmod 4755 "
      "../outside/shared/theirs");
  const Words flags = as("root", {"--sudo", "--write", "../outside/shared:/shared"});
  EXPECT_TRUE(printed(run(flags,
                          "cd /shared; busybox cp /bin/setpriv mine; ! busybox chmod 4755 mine "
                          "2>/dev/null && ! setcap cap_setuid+ep mine 2>/dev/null && "
                          "busybox grep ' /shared ' /proc/mounts | busybox grep -c nosuid"),
                      "1\n"));
  const Outcome task =
      run({"--image", "base", "--user", "root", "--sudo", "--workspace", "."},
          "busybox cp /bin/setpriv mine; busybox chmod 6755 mine; setcap cap_setuid+ep mine");
  EXPECT_EQ(task.code, 0) << task;
  EXPECT_EQ(stockade({"apply", "last"}).code, 0);
  EXPECT_EQ(stockade({"cp", "last:mine", "../outside/shared/copied"}).code, 0);
  EXPECT_EQ(host("find . ../outside/shared -perm /6000; getcap -r . ../outside/shared"),
            "../outside/shared/theirs\n");
  EXPECT_EQ(host("stat -c %a ../state ../state/layers ../state/volumes"), "700\n700\n700\n");
}

TEST_F(RootOfImages, AWriteGrantLeavesTheImagesDirectoriesTheirSetgidBit) {
  const std::string script =
      "for d in /tmp/a /tmp/b /shared/c; do mkdir $d; busybox chgrp app $d; done; busybox chown "
      "app /tmp/b; busybox chmod 2770 /tmp/a /tmp/b /shared/c; stat -c %a /tmp/a /tmp/b";
  EXPECT_EQ(run(as("root", {"--write", outside_ + ":/shared"}), script).out, "2770\n2770\n");
  EXPECT_EQ(host("find ../outside -perm /6000"), "");
  EXPECT_NE(run(as("app", {"--write", outside_ + ":/shared"}), "busybox chmod 2777 /etc").code, 0);
}

TEST_F(RootOfImages, AChrootShowsNoMoreAndHidesNoProgram) {
  write("../outside/canary", "x");
  const Outcome task = run(
      as("root"),
      format(
          R"(mkdir -p /jail/in; busybox cp /bin/busybox /jail/in/busybox; busybox ln -s /in/busybox /jail/true
      busybox chroot /jail /true && perl -e 'chroot "/jail" or die; chdir ".." for 1 .. 20; chroot "."; print -e "{}/canary" ? "seen" : "unseen", -e "/jail"')",
          outside_));
  EXPECT_TRUE(printed(task, "unseen1"));
  EXPECT_TRUE(
      contains(stockade({"audit", "--all", task.result["id"].text()}).out, "/jail/in/busybox"));
  EXPECT_TRUE(report({"audit", task.result["id"].text()})["complete"].flag());
  const Outcome decoyed = run(
      as("root"),
      R"(mkdir -p /jail/bin/busybox; cd /; perl -e 'chroot "/jail"; exec {"proc/self/cwd/bin/busybox"} "true", "marked"')");
  const Value last = report({"audit", decoyed.result["id"].text()})["programs"].items().back();
  EXPECT_EQ(last["path"].text(), "/bin/busybox") << decoyed;
  EXPECT_NE(run({"--user", "root"}, "chroot / true").code, 0);
}

TEST_F(RootOfImages, LowPortsAreTheTasksOwn) {
  const std::string serve = "busybox httpd -p 80 -h /app && wget -qO- 127.0.0.1/main";
  EXPECT_TRUE(printed(run(as("app"), serve), "one\n"));
  environment_.emplace_back("OPENAI_API_KEY=dummy-key-for-a-test");
  write("../state/config.toml", "[providers.openai]\nbase_url = 'http://localhost:9/v1'\n");
  const Outcome beside =
      run(as("app", {"--provider", "openai"}), serve + "; wget -qO- $OPENAI_BASE_URL/main 2>&1");
  EXPECT_TRUE(beside.out.starts_with("one\n") && contains(beside.out, "403")) << beside;
  EXPECT_NE(run("python3 -c 'import socket; socket.create_server((\"\", 80))'").code, 0);
}

}  // namespace
}  // namespace stockade::test

// Promise 13: the default audit holds no call but execve, and is whole all the same.

#include <algorithm>
#include <csignal>

#include "base/json.h"
#include "base/os/syscalls.h"
#include "base/path.h"
#include "tests/support/audited.h"
#include "tests/support/imaged.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

class Unheld : public Scratch {
 protected:
  Value audit() const { return report({"audit", "last"}); }
  std::string in(const std::string& name) const { return workspace_ + "/" + name; }
  static bool is_uncertain(const Value& seen, const std::string& path) {
    const Value entry = entry_of(seen["files"], "path", path);
    return !entry.is_null() && !entry["uncertain"].is_null();
  }

  // Runs Python `code` while the supervisor is stopped, so that it hears of everything too late.
  // The code cannot start a program.
  Outcome run_unattended(const Words& flags, const std::string& code) {
    write("../outside/steps.py",
          "import os, signal\nsignal.signal(signal.SIGUSR1, lambda *_: 0)\n"
          "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
          "print('ready', flush=True); signal.sigwait([signal.SIGUSR1])\n"
          "if 1:" +
              code + "\nos._exit(0)\n");
    Child task = start(flags + Words{"--read", outside_}, "exec python3 ../outside/steps.py");
    task.await_output("ready");
    const pid_t supervisor = children_of(task.pid()).at(0);
    const pid_t python = children_of(children_of(supervisor).at(0)).at(0);
    kill(supervisor, SIGSTOP);
    kill(python, SIGUSR1);
    EXPECT_TRUE(eventually([&] { return name_of(python).empty(); }, 120));
    kill(supervisor, SIGCONT);
    return finish(task);
  }

  void check_late_changes(const std::string& mode) {
    host(
        "rm -rf *; mkdir -p a/b tree/sub kept old; for f in a/b/gone a/b/from a/b/cut a/b/mode "
        "a/b/idle "
        "tree/sub/leaf old/f; do echo x >$f; done");
    const Outcome outcome = run_unattended({"--mode", mode}, R"(
      os.unlink('a/b/gone'); os.rename('a/b/from', 'kept/to'); os.truncate('a/b/cut', 0)
      os.chmod('a/b/mode', 0o600); os.symlink('x', 'a/link')
      os.unlink('tree/sub/leaf'); os.rmdir('tree/sub'); os.rmdir('tree')
      os.unlink('old/f'); os.rmdir('old'); os.mkdir('old')
      os.makedirs('new/deep'); os.symlink('x', 'new/deep/link'); os.rename('new', 'renamed')
      os.mkdir('brief'); os.rmdir('brief'))");
    ASSERT_EQ(outcome.code, 0) << outcome;
    const Value seen = audit();
    const std::map<std::string, std::string> expected = {{"a/b/gone", "delete"},
                                                         {"a/b/from", "delete"},
                                                         {"kept/to", "write"},
                                                         {"a/b/cut", "write"},
                                                         {"a/link", "write"},
                                                         {"tree/sub/leaf", "delete"},
                                                         {"tree/sub", "delete"},
                                                         {"tree", "delete"},
                                                         {"old/f", "delete"},
                                                         {"old", "write,delete"},
                                                         {"new", "write,delete"},
                                                         {"renamed/deep/link", "write"},
                                                         {"brief", "write,delete"},
                                                         {"a", ""},
                                                         {"a/b", ""},
                                                         {"kept", ""},
                                                         {"a/b/mode", ""},
                                                         {"a/b/idle", ""}};
    for (const auto& [name, access] : expected)
      EXPECT_EQ(access_to(seen, in(name)), access) << mode << " " << name;
    EXPECT_TRUE(seen["complete"].flag()) << to_json(seen["losses"]);
  }
};

// Python repeats some calls after EINTR, so these go through libc.
TEST_F(Unheld, ASignalFailsNoCall) {
  const Server server(Server::saying(""));
  write("calls.py", R"(if 1:
    import collections, ctypes, os, signal, socket, struct
    libc, failed = ctypes.CDLL(None, use_errno=True), collections.Counter()
    def call(name, *arguments):
      result = getattr(libc, name)(*arguments)
      if result < 0: failed[name, os.strerror(ctypes.get_errno())] += 1
      return result
    local = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); local.bind('/tmp/s')
    near, far = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
    signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    for i in range(5000): call('mkdir', b'd', 0o755); call('rmdir', b'd')
    for i in range(1000):
      os.close(call('open', b'a', os.O_CREAT | os.O_TRUNC, 0o644)); os.close(call('open', b'/etc/passwd', 0))
      call('truncate', b'a', ctypes.c_long(0)); call('rename', b'a', b'b'); call('link', b'b', b'c'); call('symlink', b'b', b'l')
      for name in b'b', b'c', b'l': call('unlink', name)
      call('connect', near.fileno(), struct.pack('H7s', socket.AF_UNIX, b'/tmp/s'), 9)
      call('connect', far.fileno(), struct.pack('H', socket.AF_INET) + struct.pack('!HI8x', 9, 0x7f000001), 16)
    signal.setitimer(signal.ITIMER_REAL, 0); print(dict(failed)))");
  EXPECT_EQ(host("sed 's,/tmp/s,s00000,' calls.py | python3; rm s00000"), "{}\n");
  for (const Words& flags :
       {Words{}, Words{"--mode", "in-place", "--write", outside_, "--volume", "v:/v", "--allow",
                       server.grant(), "--allow", "api.test"}}) {
    const Outcome outcome = run(flags, "python3 calls.py");
    EXPECT_TRUE(printed(outcome, "{}\n"));
    EXPECT_EQ(outcome.result["enforced"]["audit_scope"].text(),
              world().is_privileged ? "all" : "workspace-and-grants");
    const Value seen = audit();
    for (const char* name : {"d", "b", "c", "l"})
      EXPECT_TRUE(contains(access_to(seen, in(name)), "write,delete")) << name;
    EXPECT_TRUE(seen["complete"].flag()) << to_json(seen["losses"]);
  }
}

TEST_F(Unheld, ChangesAreFoundHoweverLateTheSupervisorLooks) {
  for (const char* mode : {"copy", "in-place"}) check_late_changes(mode);
}

TEST_F(Unheld, ADirectoryIsFollowedThroughRenamesExchangesAndLaterRuns) {
  host("mkdir -p low/er; echo x >low/er/first; echo x >low/er/second");
  write("swap.py",
        "import ctypes; assert ctypes.CDLL(None).renameat2(-100, b'x', -100, b'y', 2) == 0");
  const Outcome outcome =
      run("set -e; mkdir -p p/q x/in y; mv p r; ln -s . r/q/one; rm r/q/one; python3 swap.py; ln "
          "-s . x/two; rm "
          "x/two; ln -s . y/in/three; rm y/in/three low/er/first; mkdir /tmp/t");
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(
      stockade({"resume", "last", "--", "sh", "-c", "rm low/er/second; rmdir r/q /tmp/t"}).code, 0);
  const Value seen = audit();
  for (const char* name : {"r/q/one", "x/two", "y/in/three"})
    EXPECT_EQ(access_to(seen, in(name)), "write,delete") << name;
  for (const std::string& path :
       {in("low/er/first"), in("low/er/second"), in("r/q"), std::string("/tmp/t")})
    EXPECT_TRUE(contains(access_to(seen, path), "delete")) << path;
  for (const char* name : {"p/q/one", "y/two", "x/in/three"})
    EXPECT_EQ(access_to(seen, in(name)), "") << name;
  EXPECT_TRUE(seen["complete"].flag());
}

TEST_F(Unheld, AFileThatIsReadByALinkThatHasGoneAgainIsListed) {
  host("echo x | tee secret >idle");
  run("python3 -c \"import os; os.mkdir('d'); os.link('secret', 'd/x'); open('d/x').read(); "
      "os.unlink('d/x')\"");
  const Value seen = audit();
  EXPECT_EQ(access_to(seen, in("secret")), "read");
  EXPECT_EQ(access_to(seen, in("idle")), "");
}

// The program reports each path that differs at its end. Then it makes and removes a link in each
// directory, which only a watch that has followed every rename can name.
TEST_F(Unheld, RandomChangesAreAllThere) {
  write("../outside/random.txt", R"(if 1:
    import ctypes, os, random, shutil, subprocess, sys
    random.seed(int(sys.argv[1]))
    def tree(): return sorted(os.path.join(d, n)[2:] for d, ds, fs in os.walk('.') for n in ds + fs)
    def place(): return '/'.join(random.choices('abc', k=random.randint(1, 3)))
    before = tree()
    for step in range(600):
      a, b = place(), place()
      try:
        random.choice([lambda: os.makedirs(a), lambda: os.makedirs(b), lambda: os.symlink('x', a + '/l'),
                       lambda: os.rename(a, b), lambda: os.rename(a + '/f', b + '/g'), lambda: os.unlink(a + '/f'),
                       lambda: a.count('/') == 2 and shutil.rmtree(a),
                       lambda: ctypes.CDLL(None).renameat2(-100, a.encode(), -100, b.encode(), 2)])()
      except OSError: pass
    after = tree()
    for path in set(before) - set(after): print('delete', path)
    for path in set(after) - set(before): print('write', path)
    directories = [path for path in after if os.path.isdir(path)]
    for path in directories: os.utime(path)
    subprocess.run('true')
    for path in directories: os.symlink('x', path + '/z'); os.unlink(path + '/z'); print('exact', path + '/z'))");
  for (int seed = 0; seed < 6; ++seed) {
    host("rm -rf *; for d in a/a/a a/b/c b/a b/c/a c; do mkdir -p $d; echo >$d/f; done");
    const Outcome outcome = run({"--mode", seed % 2 ? "copy" : "in-place", "--read", outside_},
                                format("python3 ../outside/random.txt {}", seed));
    const Value seen = audit();
    EXPECT_TRUE(contains(outcome.out, "exact")) << outcome;
    for (const std::string_view line : split(outcome.out, '\n')) {
      const std::string kind(split(line, ' ').at(0));
      std::string path(split(line, ' ').at(1));
      if (kind == "exact") {
        EXPECT_EQ(access_to(seen, in(path)), "write,delete") << seed << " " << line;
        continue;
      }
      // A directory that was renamed stands for what it holds.
      while (!path.empty() && !contains(access_to(seen, in(path)), kind)) path = parent_path(path);
      EXPECT_NE(path, "") << seed << " " << line;
    }
    EXPECT_TRUE(seen["complete"].flag()) << to_json(seen["losses"]);
  }
}

TEST_F(Unheld, ACheckpointsReadingIsNotTheTasks) {
  const std::string id = detach({});
  stockade({"exec", id, "--", "sh", "-c", "echo x >/tmp/made"});
  EXPECT_EQ(stockade({"checkpoint", id}).code, 0);
  stockade({"exec", id, "--", "sh", "-c", "echo x >/tmp/later"});
  stockade({"cancel", id});
  for (const char* path : {"/tmp/made", "/tmp/later"})
    EXPECT_EQ(access_to(report({"audit", id}), path), "write") << path;
}

TEST_F(Unheld, WhatOthersDoInASharedDirectoryIsLeftOutOrMarked) {
  host("for f in ours hosts theirs read; do echo x >$f; done");
  const std::string id = detach({"--mode", "in-place"});
  std::remove(in("hosts").c_str());
  run({"--mode", "in-place"}, "rm theirs; cat read");
  stockade({"exec", id, "--", "sh", "-c", "rm ours; mkdir /tmp/own"});
  stockade({"cancel", id});
  const Value seen = report({"audit", id});
  EXPECT_EQ(access_to(seen, in("ours")), "delete");
  EXPECT_EQ(is_uncertain(seen, in("ours")), !world().is_privileged);
  EXPECT_EQ(access_to(seen, "/tmp/own"), "write");
  EXPECT_FALSE(is_uncertain(seen, "/tmp/own"));
  for (const char* name : {"hosts", "theirs", "read"})
    EXPECT_TRUE(access_to(seen, in(name)).empty() || is_uncertain(seen, in(name))) << name;
  if (world().is_privileged) {
    EXPECT_EQ(access_to(seen, in("hosts")), "");  // This process lives on, and so is known.
  } else {
    EXPECT_TRUE(contains(stockade({"audit", id, "--all"}).out, "hosts (perhaps not by this task)"));
  }
}

TEST_F(Unheld, ARemovedDirectoryDoesNotNameWhatWasHiddenInIt) {
  host("mkdir d; echo x >d/shown; echo x >d/secret");
  run_unattended({"--hide", "d/secret"}, "\n  os.unlink('d/shown'); os.rmdir('d')");
  EXPECT_EQ(access_to(audit(), in("d/shown")), "delete");
  EXPECT_EQ(access_to(audit(), in("d/secret")), "");
}

TEST_F(Unheld, BusyFilesHideNoOtherChange) {
  host("echo x >cut; echo x >idle");
  write("busy.py", R"(if 1:
    import os, subprocess
    a, b = open('a', 'wb', 0), open('b', 'wb', 0)
    for count in 2000, 100000:
      for i in range(count): a.write(b'x'); b.write(b'x')
      subprocess.run('true')
    os.truncate('cut', 0))");
  run("python3 busy.py");
  const Value seen = audit();
  EXPECT_EQ(access_to(seen, in("cut")), "write");
  EXPECT_EQ(access_to(seen, in("idle")), "");
  EXPECT_TRUE(seen["complete"].flag());
}

TEST_F(Unheld, AnOverflowOfChangesIsStated) {
  const Outcome outcome =
      run_unattended({}, "\n  for i in range(17000): os.symlink('x', f'/dev/shm/{i}')");
  EXPECT_TRUE(contains(outcome.err, "overflowed"));
  EXPECT_FALSE(audit()["complete"].flag());
}

TEST_F(Unheld, AConnectionWithNoWayOutFailsAsBeforeAndIsADenial) {
  write("dial.py", R"(if 1:
    import errno, socket
    own = socket.create_server(('::', 5432), family=socket.AF_INET6, dualstack_ipv6=True)
    for family, host in (socket.AF_INET, '10.83.0.9'), (socket.AF_INET6, 'fd83::9'), (socket.AF_INET, '127.0.0.1'):
      for kind, port in (socket.SOCK_STREAM, 5432), (socket.SOCK_DGRAM, 7):
        print(errno.errorcode.get(socket.socket(family, kind).connect_ex((host, port)), 'ok')))");
  const Outcome outcome = run("exec python3 dial.py");
  EXPECT_TRUE(printed(outcome, "ENETUNREACH\nENETUNREACH\nENETUNREACH\nENETUNREACH\nok\nok\n"));
  EXPECT_EQ(outcome.result["denied"].items().size(), 2);
  EXPECT_FALSE(denial_of(outcome, "[fd83::9]:5432").is_null());
  EXPECT_EQ(entry_of(audit()["denied"], "target", "10.83.0.9:5432")["pid"].integer(), 2);
}

TEST_F(Unheld, AConnectionNamesItsProcessOnlyIfThatIsPlain) {
  const Server server(Server::saying("hi\n"));
  const Words flags = with_probe({"--allow", server.grant()});
  EXPECT_TRUE(printed(run(flags, "/probe connect " + server.port() + "; true"), "hi\n"));
  EXPECT_EQ(audit()["hosts"].items().at(0)["pid"].integer(), 3);
  write("share.py", format(R"(if 1:
    import os, socket
    s, (r, w) = socket.socket(), os.pipe()
    if os.fork() == 0: os.close(w); os.read(r, 1); os._exit(0)
    s.connect(('127.0.0.1', {})); s.recv(9))",
                           server.port()));
  EXPECT_TRUE(printed(run(flags, "python3 share.py"), ""));
  EXPECT_TRUE(audit()["hosts"].items().at(0)["pid"].is_null());
}

TEST_F(Unheld, ReadingProcLeavesTheAuditComplete) {
  const Outcome outcome =
      run("for i in 1 2 3 4 5; do df; mount; cat /proc/mounts /proc/self/mountinfo; done "
          ">/dev/null 2>&1\n"
          "sh -c 'for f in /proc/$$/* /proc/$$/net/* /proc/$$/task/$$/*; do true <$f; done' "
          "2>/dev/null; true");
  EXPECT_EQ(outcome.err.find("incomplete"), std::string::npos) << outcome;
  EXPECT_TRUE(audit()["complete"].flag());
  run_unattended({}, "\n  open('/proc/mounts').close(); open('/proc/self/mountstats').close()");
  EXPECT_TRUE(audit()["complete"].flag());
}

TEST_F(Unheld, AProbeIsRecordedButNotPrintedAndHidesNoOtherDenial) {
  const std::string probes =
      format("for a in '2 1 262' '10 1 262' '16 3 9'; do /probe syscall {} $a; done; ",
             syscall_number("socket").value());
  const Outcome quiet = run(with_probe(), probes + "true");
  EXPECT_TRUE(printed(quiet, "EPROTONOSUPPORT\nEPROTONOSUPPORT\nEPROTONOSUPPORT\n"));
  EXPECT_FALSE(contains(quiet.err, "socket"));
  EXPECT_TRUE(denial_of(quiet, "socket")["routine"].flag());
  const Outcome loud = run(
      with_probe(), probes + format("/probe syscall {} 17 3 0", syscall_number("socket").value()));
  EXPECT_TRUE(contains(loud.err, "--allow-syscall socket"));
}

TEST_F(Unheld, ALeaseIsNotBroken) {
  host("echo x >leased; echo x >other");
  write("lease.py", R"(if 1:
    import fcntl, os, subprocess
    fd = os.open('leased', os.O_RDWR); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    subprocess.run(['cat', 'other']); print(fcntl.fcntl(fd, fcntl.F_GETLEASE) == fcntl.F_WRLCK); os.close(fd)
    for i in range(300):
      fd = os.open('leased', os.O_RDONLY); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK); os.close(fd))");
  for (const char* mode : {"copy", "in-place"}) {
    EXPECT_TRUE(printed(run({"--mode", mode}, "python3 lease.py"), host("python3 lease.py")));
    const Value seen = audit();
    EXPECT_TRUE(contains(access_to(seen, in("leased")), "write"));
    EXPECT_TRUE(seen["complete"].flag());
  }
}

TEST_F(Unheld, ADirectoryKeepsItsSetgidBitButTheHostGainsNone) {
  host("cd ../outside; mkdir -p team/sub plain; chmod 2755 team team/sub; echo >team/file");
  const Words flags = {"--write", outside_, "--volume", "v:/v"};
  const Outcome kept =
      run(flags,
          "set -e; cd ../outside; chmod g+w team; cp -a team/sub team/copy; cp -a team /tmp/team; "
          "cp -a team $OLDPWD/team; stat -c %a team team/copy /tmp/team $OLDPWD/team");
  EXPECT_TRUE(printed(kept, "2775\n2755\n2775\n2775\n"));
  EXPECT_TRUE(kept.result["denied"].items().empty());

  const Outcome gained =
      run(flags,
          "cd ../outside; ln -s $PWD/plain /tmp/link; mkdir /v/d; for p in plain /tmp/link "
          "team/file /v/d /usr; do chmod g+s $p && echo $p; done; chmod u+s team");
  EXPECT_EQ(gained.out, "");
  EXPECT_EQ(denial_of(gained, "fchmodat")["count"].integer(), 6) << gained;
  EXPECT_EQ(host("cd ../outside; find . -perm /4000; find . -perm /2000 | sort"),
            "./team\n./team/copy\n./team/sub\n");
  EXPECT_NE(run({"--read", outside_, "--volume", "v:/v"}, "chmod o+w ../outside/team").code, 0);
  EXPECT_EQ(host("stat -c %a ../outside/team"), "2775\n");
}

using UserUnheld = Unheld;

TEST_F(UserUnheld, TheAuditSaysWhatItCoversAndLearnLeavesTheRest) {
  host(
      "cd ../outside; mkdir small large; echo 1 >small/used; echo 2 >small/idle; echo 3 "
      ">large/used; "
      "cd large; seq 2100 | xargs mkdir");
  const Words flags = {"--read", "../outside/small", "--read", "../outside/large"};
  const std::string script = "cat ../outside/*/used /etc/passwd >/dev/null";
  EXPECT_FALSE(contains(run(flags, script).err, "warning: the audit"));
  const Value seen = audit();
  EXPECT_EQ(std::ranges::count(seen["watched"].texts(), outside_ + "/small"), 1);
  EXPECT_EQ(seen["unwatched"].texts(), Words{outside_ + "/large"});
  EXPECT_EQ(access_to(seen, "/etc/passwd"), "");
  EXPECT_TRUE(contains(stockade({"audit", "last"}).out, "complete for the workspace and grants"));
  EXPECT_EQ(report({"learn", "last"})["policy"]["files"]["read"].texts(),
            (Words{"../outside/large", "../outside/small/used"}));

  run(flags + Words{"--audit", "trace"}, script);
  EXPECT_TRUE(audit()["watched"].is_null());
  EXPECT_EQ(access_to(audit(), "/etc/passwd"), "read");
  EXPECT_EQ(report({"learn", "last"})["policy"]["files"]["read"].texts(),
            (Words{"../outside/large/used", "../outside/small/used"}));
}

// The limits are lowered in a user namespace of the test's own.
TEST_F(UserUnheld, WithTooFewWatchesOrQueuesTheAuditSaysSo) {
  host("seq 200 | xargs mkdir; echo x >gone");
  const auto run_with = [&](const std::string& limit) {
    return try_host(
        format("export S; unshare -Uc --keep-caps sh -c 'echo {} && setpriv --inh-caps -all "
               "--ambient-caps -all $S -- rm gone'",
               limit));
  };
  const Outcome few = run_with("100 >/proc/sys/user/max_inotify_watches");
  EXPECT_EQ(few.code, 0);
  EXPECT_TRUE(contains(few.err, "too many directories to watch"));
  EXPECT_FALSE(audit()["complete"].flag());
  EXPECT_EQ(access_to(audit(), in("gone")), "delete");

  EXPECT_TRUE(
      contains(run_with("0 >/proc/sys/user/max_inotify_instances").err, "max_user_instances"));
  EXPECT_EQ(audit()["collector"].text(), "seccomp");
  EXPECT_EQ(access_to(audit(), in("gone")), "delete");
}

using UnheldImages = Imaged;

TEST_F(UnheldImages, ChangesToAnImageAreThere) {
  images(
      "mkdir -p layer/opt/d; echo >layer/opt/d/f; echo >layer/opt/g; layer base; stockade image "
      "import oci base");
  const Outcome outcome =
      run({"--image", "base", "--user", "root"}, "mv /opt/g /opt/h; rm -r /opt/d");
  ASSERT_EQ(outcome.code, 0) << outcome;
  const Value seen = report({"audit", "last"});
  for (const char* path : {"/opt/g", "/opt/d", "/opt/d/f"})
    EXPECT_TRUE(contains(access_to(seen, path), "delete")) << path;
  EXPECT_EQ(access_to(seen, "/opt/h"), "write");
  EXPECT_EQ(access_to(seen, "/opt"), "");
}

}  // namespace

}  // namespace stockade::test

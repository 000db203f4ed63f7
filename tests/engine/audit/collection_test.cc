// What the audit holds: promises 4 and 10.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "tests/support/audited.h"
#include "tests/support/world.h"

namespace stockade::test {
namespace {

class Audit : public Scratch {
 protected:
  Value audit(const Words& flags = {}) const { return report(Words{"audit", "last"} + flags); }
  std::string in(const std::string& name) const { return workspace_ + "/" + name; }
  // Without root, the default level names no process for a file.
  static std::string pid_if_named(const Value& seen, const std::string& program) {
    return world().is_privileged ? to_json(entry_of(seen["programs"], "path", program)["pid"])
                                 : "null";
  }
};

TEST_F(Audit, FilesAreNamedAsResolvedWithWhatWasDone) {
  host(
      "mkdir d; for f in read both gone old cut unread d/deep; do echo x >$f; done; ln -s d link; "
      "printf '#!/bin/cat' >script; chmod +x script");
  const Outcome outcome =
      run("cat read read both link/../link/deep; echo >>both; echo >new; rm gone; mv old moved; "
          "mkdir made; ./script\n"
          "python3 -c 'import os; os.truncate(\"cut\", 0)'; cat absent; echo >/usr/no; rm "
          "/usr/bin/cat; echo >/tmp/t; true");
  EXPECT_EQ(outcome.result["enforced"]["audit"].text(),
            world().is_privileged ? "fanotify" : "inotify");
  const Value seen = audit();
  const std::map<std::string, std::string> expected = {
      {"read", "read"},   {"both", "read,write"},  {"new", "write"},  {"gone", "delete"},
      {"old", "delete"},  {"moved", "write"},      {"made", "write"}, {"cut", "write"},
      {"d/deep", "read"}, {"script", "read,exec"}, {"unread", ""},    {"absent", ""},
      {"link/deep", ""}};
  for (const auto& [name, access] : expected) EXPECT_EQ(access_to(seen, in(name)), access) << name;
  EXPECT_EQ(access_to(seen, "/tmp/t"), "write");
  EXPECT_EQ(access_to(seen, "/usr/no"), "");
  EXPECT_EQ(access_to(seen, "/usr/bin/cat"), "read,exec");
  EXPECT_TRUE(seen["complete"].flag());
  EXPECT_EQ(seen["lost_events"].integer(), 0);
  EXPECT_TRUE(seen["failed"].items().empty());
  const Value first = entry_of(seen["files"], "path", in("read"));
  EXPECT_EQ(to_json(first["pid"]), pid_if_named(seen, "/usr/bin/cat"));
  EXPECT_GE(first["time"].text(), outcome.result["created"].text());
  EXPECT_EQ(stockade({"verify", "last"}).code, 0);
}

TEST_F(Audit, NoTrickOfNamingHidesAFile) {
  host("mkdir -p d/e; for f in a b c d/f g h; do echo x >$f; done");
  const Outcome outcome = run(R"(python3 -c "if 1:
    import fcntl, os, signal
    open('/proc/self/cwd/a').read()
    open('/proc/self/fd/%d' % os.open('b', os.O_PATH)).read()
    open('c').read(); os.rename('c', 'dull')
    os.close(os.open('f', 0, dir_fd=os.open('d', os.O_PATH)))
    os.link('g', 'alias'); open('alias').read()
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    fd = os.open('h', os.O_RDWR); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    memory = os.memfd_create('hidden'); os.write(memory, open('/usr/bin/echo', 'rb').read())
    os.execve(memory, ['x', 'from memory'], {})
  ")");
  EXPECT_TRUE(printed(outcome, "from memory\n"));
  const Value seen = audit();
  for (const char* name : {"a", "b", "c", "d/f", "g"})
    EXPECT_TRUE(contains(access_to(seen, in(name)), "read")) << name;
  EXPECT_EQ(access_to(seen, in("h")), "read,write");
  EXPECT_EQ(seen["programs"].items().back()["argv"].texts(), (Words{"x", "from memory"}));
}

TEST_F(Audit, ACallThatCannotBeReadDoesNotGoOnUnrecorded) {
  host("echo x >kept; cp /usr/bin/echo .");
  const Outcome outcome = run({"--audit", "trace"}, R"(python3 -c "if 1:
    import ctypes, mmap, os
    libc, page = ctypes.CDLL(None), mmap.mmap(-1, 4096)
    page.write(b'kept'); name = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
    libc.mprotect(name, 4096, mmap.PROT_WRITE); print(libc.unlink(name), os.path.exists('kept'), flush=True)
    os.chdir('/tmp'); echo = open('/usr/bin/echo', 'rb').read()
    for i in range(25): os.mkdir('d' * 200); os.chdir('d' * 200)
    os.close(os.open('x', os.O_CREAT, 0o755)); open('x', 'wb').write(echo); os.execv('./x', ['x', 'deep'])
  ")");
  EXPECT_TRUE(printed(outcome, "-1 True\ndeep\n"));
  EXPECT_EQ(audit()["programs"].items().back()["argv"].texts(), (Words{"x", "deep"}));
  EXPECT_FALSE(audit()["complete"].flag());
}

TEST_F(Audit, ChangesAreToldFromAttemptsAndFromReads) {
  host("mkdir -p full/d; for f in emptied a b both; do echo x >$f; done");
  for (const char* mode : {"copy", "in-place"}) {
    run({"--mode", mode},
        "cat both; rmdir full; mv -n a b; rm -f lock; flock lock true; tee -a both </dev/null\n"
        "python3 -c 'import os; os.open(\"emptied\", os.O_TRUNC)'; (/bin/true; /bin/true)");
    const Value seen = audit();
    for (const char* name : {"emptied", "lock"})
      EXPECT_EQ(access_to(seen, in(name)), "read,write") << name;
    for (const char* name : {"full", "a", "b"}) EXPECT_EQ(access_to(seen, in(name)), "") << name;
    EXPECT_EQ(to_json(entry_of(seen["files"], "path", in("both"))["pid"]),
              pid_if_named(seen, "/usr/bin/tee"));
    EXPECT_EQ(seen["programs"].items().back()["started_by"].integer(), 2);
  }
}

TEST_F(Audit, EveryProgramHasItsArgumentsAndParent) {
  write("plain", "/bin/true from plain");
  host("chmod +x plain");
  const std::string script =
      "for i in $(seq 200); do /bin/true $i & done; wait; ./absent; exec env true last";
  const std::string id = detach({"--setup", "/bin/true set-up"});
  stockade({"exec", id, "--", "sh", "-c", script});
  stockade({"exec", id, "--", "./plain"});
  const Value::Array programs = audit()["programs"].items();
  stockade({"cancel", id});
  const auto with = [&](const Words& argv) {
    const auto found =
        std::ranges::find_if(programs, [&](const Value& p) { return p["argv"].texts() == argv; });
    return found == programs.end() ? Value() : *found;
  };
  const int64_t shell = with({"sh", "-c", script})["pid"].integer();
  for (int i = 1; i <= 200; ++i)
    EXPECT_EQ(with({"/bin/true", std::to_string(i)})["parent"].integer(), shell);
  EXPECT_EQ(with({"true", "last"})["pid"].integer(), shell);
  EXPECT_EQ(with({"true", "last"})["path"].text(), "/usr/bin/true");
  EXPECT_EQ(with({"/bin/sh", "-c", "/bin/true set-up"})["parent"].integer(), 1);
  EXPECT_EQ(with({"./plain"})["path"].text(), in("plain"));
  EXPECT_FALSE(with({"/bin/true", "from", "plain"}).is_null());
  EXPECT_TRUE(with({"./absent"}).is_null());
  EXPECT_TRUE(audit()["complete"].flag());
}

TEST_F(Audit, LevelsAddFilesAndThenFailures) {
  host("echo x >a; echo x >shut; chmod 0 shut; chmod 644 a");
  const char* script = "cat a ~/.ssh/id_rsa shut; test -e looked; echo >/usr/no; ./a; true";
  run({"--audit", "basic"}, script);
  EXPECT_TRUE(audit()["files"].items().empty());
  EXPECT_EQ(audit()["programs"].items().size(), 2);
  run({"--audit", "trace"}, script);
  const Value seen = audit();
  EXPECT_EQ(access_to(seen, in("a")), "read");
  EXPECT_EQ(access_to(seen, in("shut")), "");
  const std::map<std::string, std::string> failures = {{home_ + "/.ssh/id_rsa", "ENOENT"},
                                                       {in("shut"), "EACCES"},
                                                       {in("looked"), "ENOENT"},
                                                       {"/usr/no", "EROFS"},
                                                       {in("a"), "EACCES"}};
  for (const auto& [path, error] : failures)
    EXPECT_TRUE(contains(to_json(entry_of(seen["failed"], "path", path)), error)) << path;
  EXPECT_TRUE(refused(run({"--audit", "all"}, "echo ran"), {"basic, files, trace"}));
}

TEST_F(Audit, DenialsOfEveryKindAreThere) {
  run(with_probe({"--time", "2"}),
      format("/probe syscall {0}; /probe syscall {0}; getent hosts other.test; bash -c 'echo "
             ">/dev/tcp/10.83.0.9/5432'; sleep 99",
             SYS_keyctl));
  const Value seen = audit();
  const Value call = entry_of(seen["denied"], "target", "keyctl");
  EXPECT_EQ(call["count"].integer(), 2);
  EXPECT_EQ(call["pid"].integer(), entry_of(seen["programs"], "path", "/probe")["pid"].integer());
  const Value name = entry_of(seen["denied"], "target", "other.test");
  EXPECT_EQ(name["cure"].text(), "--allow other.test");
  EXPECT_EQ(name["pid"].integer(),
            entry_of(seen["programs"], "path", "/usr/bin/getent")["pid"].integer());
  EXPECT_EQ(entry_of(seen["denied"], "target", "10.83.0.9:5432")["kind"].text(), "network");
  EXPECT_EQ(entry_of(seen["denied"], "target", "time")["kind"].text(), "budget");
}

TEST_F(Audit, NothingOfTheHostOrOfAnotherTaskIsThere) {
  host("for f in ours theirs hosts copied; do echo x >$f; done");
  const std::string id = detach({"--mode", "read-only"});
  run("cat theirs /usr/bin/tac >/dev/null");
  host("cat hosts /usr/bin/nl >/dev/null");
  EXPECT_EQ(stockade({"cp", id + ":copied", outside_}).code, 0);
  stockade({"exec", id, "--", "cat", "ours"});
  const Value seen = report({"audit", id});
  stockade({"cancel", id});
  EXPECT_EQ(access_to(seen, in("ours")), "read");
  for (const std::string& path :
       Words{in("theirs"), in("hosts"), in("copied"), "/usr/bin/tac", "/usr/bin/nl"})
    EXPECT_EQ(access_to(seen, path), "") << path;
}

TEST_F(Audit, NamesAndArgumentsStayText) {
  const std::string name = "a\xff\x1b[2J\n\"b";
  write(name, "x");
  run_words({}, {"cat", name});
  const Value seen = audit();
  EXPECT_EQ(from_base64(seen["programs"].items()[0]["argv_base64"].texts()[1]), name);
  EXPECT_TRUE(contains(to_json(seen["files"]), base64(in(name))));
  for (const Words& flags : {Words{}, Words{"--all"}, Words{"--follow"}}) {
    const std::string text = stockade(Words{"audit", "last"} + flags).out;
    EXPECT_EQ(text.find_first_of("\x1b\xff"), std::string::npos);
    EXPECT_TRUE(flags.empty() || contains(text, R"(a\xff\x1b[2J\x0a"b)"));
  }
}

TEST_F(Audit, AFloodIsFoldedOrBoundedAndHidesNothing) {
  write("first", "x");
  const Outcome outcome = run(R"(python3 -c "if 1:
    import socket
    open('first').read()
    for i in range(20000): open('first').close()
    for i in range(10100):
      try: socket.socket().connect(('10.83.0.9', 1000 + i))
      except OSError: pass"; echo >last)");
  EXPECT_TRUE(contains(outcome.err, "the audit is incomplete: there were more denials"));
  const Value seen = audit();
  EXPECT_FALSE(seen["complete"].flag());
  EXPECT_EQ(seen["lost_events"].integer(), 100);
  EXPECT_EQ(seen["denied"].items().at(0)["target"].text(), "10.83.0.9:1000");
  EXPECT_EQ(access_to(seen, in("first")), "read");
  EXPECT_EQ(access_to(seen, in("last")), "write");
  EXPECT_EQ(host("grep -o '/first\",\"access\":..read' ../state/tasks/*/journal.jsonl | wc -l"),
            "1\n");
  const std::string overview = stockade({"audit", "last"}).out;
  EXPECT_LE(std::ranges::count(overview, '\n'), 24);
  EXPECT_TRUE(contains(overview, "INCOMPLETE"));
}

TEST_F(Audit, WhatCannotBeWholeSaysSo) {
  EXPECT_TRUE(contains(run({"--nested"}, "true").err, "the audit is incomplete"));
  EXPECT_FALSE(audit()["complete"].flag());
  Child task = start({}, "echo ready; cat");
  task.await_output("ready");
  kill(children_of(task.pid()).at(0), SIGKILL);
  finish(task);
  EXPECT_FALSE(audit()["complete"].flag());
  EXPECT_EQ(audit()["programs"].items().at(0)["argv"].texts().at(0), "sh");
}

TEST_F(Audit, HeldCallsSurviveSignalsThatRestartThem) {
  EXPECT_TRUE(printed(run({"--audit", "trace"}, R"(python3 -c "if 1:
    import os, signal
    signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    for i in range(1000):
      os.close(os.open('a', os.O_CREAT | os.O_EXCL)); os.rename('a', 'b'); os.unlink('b')
    signal.setitimer(signal.ITIMER_REAL, 0); print('done')
  ")"),
                      "done\n"));
}

TEST_F(Audit, TheOverviewPutsTheSurprisingFirstAndFiltersList) {
  write("a", "x");
  run({"--write", outside_},
      format("cat a; echo >b; echo >{}/left; getent hosts other.test", outside_));
  const std::string text = stockade({"audit", "last"}).out;
  EXPECT_LT(text.find("other.test"), text.find(outside_ + "/left"));
  EXPECT_LT(text.find(outside_ + "/left"), text.find("1 read, 1 written"));
  EXPECT_TRUE(contains(text, "3 started: cat, dash, getent"));
  const auto count = [&](const Words& flags) {
    return std::ranges::count(stockade(Words{"audit", "last"} + flags).out, '\n');
  };
  EXPECT_EQ(count({"--access", "write"}), 2);
  EXPECT_EQ(count({"--access", "write", "--path", "."}), 1);
  EXPECT_EQ(count({"--path", "[ab]"}), 2);
  EXPECT_EQ(count({"--kind", "programs", "--kind", "denied"}), 4);
  EXPECT_EQ(count({"--kind", "programs", "--pid", "3"}), 1);
  EXPECT_TRUE(refused(stockade({"audit", "last", "--kind", "flies"}), {"files"}));
}

TEST_F(Audit, AgainstShowsOnlyWhatIsNew) {
  host("echo x >a; echo x >b; cp -r . ../other");
  run({"--name", "before", "--workspace", "../other"}, "cat a");
  run("cat a; cat b; echo >>a");
  const Value news = audit({"--against", "before"});
  EXPECT_EQ(news["files"].items().size(), 2);
  EXPECT_EQ(access_to(news, in("a")), "write");
  EXPECT_EQ(access_to(news, in("b")), "read");
  EXPECT_EQ(entry_of(news["programs"], "path", "/usr/bin/cat")["argv"].texts(),
            (Words{"cat", "b"}));
  EXPECT_TRUE(printed(stockade({"audit", "last", "--against", "last"}), ""));
}

TEST_F(Audit, FollowShowsEntriesAsTheyComeAndLaterRunsAddToThem) {
  host("echo x >a; echo x >b");
  const std::string id = detach({});
  Child follower(launch({world().stockade(), "audit", "--follow", "--json", id}));
  stockade({"exec", id, "--", "cat", "a"});
  follower.await_output(in("a"));
  stockade({"cancel", id});
  const Outcome followed = follower.finish();
  EXPECT_EQ(followed.code, 0);
  for (const std::string_view line : split(followed.out, '\n'))
    EXPECT_NE(parse_json(line, "line")["type"].text(), "");
  stockade({"apply", id});
  stockade({"resume", id, "--", "cat", "b"});
  EXPECT_EQ(access_to(audit(), in("a")) + access_to(audit(), in("b")), "readread");
}

using RootAudit = Audit;

// As when every fanotify group is taken, without taking the host's.
void exhaust_fanotify() {
  std::array<sock_filter, 4> steps = {{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fanotify_init, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EMFILE),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{steps.size(), steps.data()};
  check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "load a filter");
}

TEST_F(RootAudit, WithNoWatcherLeftTheOtherCollectorGivesTheSameReport) {
  const std::string script =
      "python3 -c 'import json, sqlite3' >out; sed -i s/a/b/ out; cp -r /usr/share/common-licenses "
      "l; rm -r l; cat /proc/meminfo";
  run({"--name", "usual"}, script);
  Launch limited = launch(run_line({"--", "sh", "-c", script}));
  limited.prepare = exhaust_fanotify;
  EXPECT_TRUE(contains(Child(limited).finish().err, "max_user_groups"));
  EXPECT_EQ(report({"show", "last"})["enforced"]["audit"].text(), "seccomp");
  EXPECT_TRUE(audit()["complete"].flag());
  for (const Words& pair :
       {Words{"usual", "--against", "last"}, Words{"last", "--against", "usual"}}) {
    const Value news = report(Words{"audit"} + pair);
    for (const Value& file : news["files"].items()) {
      // Before Linux 6.10, fanotify also reports a path that is merely found.
      if (!contains(file["path"].text(), "/sed") &&
          !contains(to_json(file), "\"" + in("l") + "\",\"access\":[\"read\"]"))
        ADD_FAILURE() << pair[0] << to_json(file);
    }
    EXPECT_TRUE(news["programs"].items().empty());
  }
}

TEST_F(RootAudit, AnOverflowIsStated) {
  Child task = start(
      {},
      "echo ready; read go; i=0; while [ $((i+=1)) -lt 17000 ]; do : >/tmp/$i; done; echo done");
  task.await_output("ready");
  const pid_t supervisor = children_of(task.pid()).at(0);
  const pid_t shell = children_of(children_of(supervisor).at(0)).at(0);
  kill(supervisor, SIGSTOP);
  write_setting(AT_FDCWD, format("/proc/{}/fd/0", shell), "\n");
  EXPECT_TRUE(eventually([&] { return name_of(shell).empty(); }, 150));
  kill(supervisor, SIGCONT);
  EXPECT_TRUE(contains(finish(task).err, "overflowed"));
  const Value seen = audit({"--path", "/tmp/1"});
  EXPECT_FALSE(seen["complete"].flag());
  EXPECT_GE(seen["lost_events"].integer(), 1);
  EXPECT_EQ(access_to(seen, "/tmp/1"), "write");
}

}  // namespace
}  // namespace stockade::test

#include <poll.h>
#include <pty.h>
#include <unistd.h>
#include <utmp.h>

#include "base/error.h"
#include "tests/support/fixture.h"
#include "tests/support/servers.h"

namespace stockade::test {
namespace {

// An interactive bash on a terminal of the test's own, outside any sandbox.
class Terminal : public Scratch {
 protected:
  void SetUp() override {
    int master = -1;
    int slave = -1;
    const winsize size{24, 80};
    check(openpty(&master, &slave, nullptr, nullptr, &size), "open a terminal");
    master_ = Fd(master);
    const Fd slave_end(slave);
    Launch bash = launch({"bash", "--norc", "--noediting", "-i"});
    bash.environment.emplace_back("PS1=outer> ");
    bash.prepare = [=] {
      close(master);
      login_tty(slave);
    };
    shell_ = std::make_unique<Child>(bash);
    see("outer> ");
  }

  void TearDown() override {
    master_.close();
    shell_.reset();
    Scratch::TearDown();
  }

  void type(const std::string& keys) const { write_all(master_.get(), keys); }

  // Returns what appeared before `text`.
  std::string see(const std::string& text) {
    while (screen_.find(text) == std::string::npos) {
      pollfd ready{master_.get(), POLLIN, 0};
      std::array<char, 4096> chunk;
      const ssize_t count =
          poll(&ready, 1, 30'000) == 1 ? read(master_.get(), chunk.data(), chunk.size()) : -1;
      if (count <= 0) throw Error(format("no \"{}\" on the screen: {}", text, screen_));
      screen_.append(chunk.data(), count);
    }
    std::string before = screen_.substr(0, screen_.find(text));
    screen_.erase(0, before.size() + text.size());
    return before;
  }

  static void await_sleep(const std::string& state) { await_process("sleep", state); }

  static void await_process(const std::string& program, const std::string& state) {
    ASSERT_TRUE(eventually([&] {
      const std::string all = stray_processes();
      const size_t name = all.find(" " + program + "\n");
      if (name == std::string::npos) return false;
      return status_field(std::stoi(all.substr(all.rfind(' ', name - 1))), "State")
          .starts_with(state);
    }));
  }

  Fd master_;
  std::unique_ptr<Child> shell_;
  std::string screen_;
};

TEST_F(Terminal, ADetachedShellCanBeAttachedToLeftAndAttachedToAgain) {
  const std::string id = detach({"--tty", "--env", "PS1=inner> "}, "exec bash --norc --noediting");
  const std::string attach = format("{} attach {}; echo le''ft $?\n", world().stockade(), id);
  type(attach);
  see("inner> ");
  type("kept=4''2; sleep 99\n");
  await_sleep("S");
  type("\x03");
  see("inner> ");
  const winsize size{50, 132};
  ioctl(master_.get(), TIOCSWINSZ, &size);
  type("until stty size | grep 132; do sleep 0.1; done\n");
  see("50 132\r\ninner> ");
  type("\x1d");
  see("left 0\r\n");
  EXPECT_EQ(report({"show", id})["status"].text(), "running");

  type(attach);
  see("50 132\r\ninner> ");
  type("exit $kept\n");
  see("left 42\r\n");
}

TEST_F(Terminal, AQuestionIsAnsweredThereAndNotByWhatWasTypedBefore) {
  const Server server(Server::saying("served\n"));
  write("ask", format("for h in a b; do read -n 1; cat </dev/tcp/$h.test/{} || echo refused; done; "
                      "read x; echo got $x",
                      server.port()));
  type(
      "$S --ask --host a.test=127.0.0.1 --host b.test=127.0.0.1 -- bash -c 'echo re''ady; . "
      "./ask'\n");
  see("ready");
  type("y");
  see("asks for a.test");
  see("[y/N] ");
  EXPECT_EQ(server.connections(), 0);
  type("\n");
  see("refused");
  type("y");
  see("[y/N] ");
  type("y\n");
  see("served");
  type("keys\n");
  see("got keys");
  see("outer> ");
}

TEST_F(Terminal, AShellInsideHasJobControlAndSeesResizes) {
  type("$S --env PS1='inner''> ' -- bash --norc --noediting\n");
  see("inner> ");
  type("sleep 99\n");
  await_sleep("S");
  type("\x1a");
  see("Stopped");
  see("inner> ");
  type("fg\n");
  await_sleep("S");
  type("\x03");
  see("inner> ");
  type("echo o''k; stty size\n");
  see("ok\r\n24 80\r\n");

  const winsize size{50, 132};
  ioctl(master_.get(), TIOCSWINSZ, &size);
  type("until stty size | grep 132; do sleep 0.1; done\n");
  see("50 132\r\n");
  type("exit 3\n");
  see("outer> ");
  type("echo code $?\n");
  see("code 3");
}

TEST_F(Terminal, TheTaskHasAPrivateTerminalAndCannotTypeIntoTheCallers) {
  type(
      "$S --quiet -- sh -c 'tty; ls /dev/pts | xargs; perl -e \"ioctl STDIN, 0x5412, \\$_ for "
      "split //, qq{touch typed\\n}\"'\n");
  see("/dev/pts/0\r\n0 ptmx\r\n");
  see("outer> ");
  type("echo fini''shed\n");
  see("finished");
  EXPECT_EQ(host("ls"), "");
}

TEST_F(Terminal, CtrlZOnACommandReturnsToTheCallersShell) {
  type("stty -g >before; $S -- sleep 99\n");
  await_sleep("S");
  type("\x1a");
  see("Stopped");
  await_sleep("T");
  type("stty -g >during; fg\n");
  await_sleep("S");
  type("\x03");
  see("^C");
  see("outer> ");
  type("code=$?; stty -g >after; echo code $code\n");
  see("code 130");
  EXPECT_EQ(host("cat during after"), host("cat before before"));
}

TEST_F(Terminal, KeysActOnTheScriptAroundARunToo) {
  for (const char* input : {"", "</dev/null"}) {
    type(format("bash -c '$S -- sleep 99 {}; touch went-on'\n", input));
    await_sleep("S");
    type("\x1a");
    see("Stopped");
    await_sleep("T");
    await_process("stockade", "T");  // It stops last, and an fg in that instant can be missed.
    type("fg\n");
    await_sleep("S");
    type("\x03");
    see("^C");
    see("outer> ");
  }
  EXPECT_EQ(host("ls"), "");
}

TEST_F(Terminal, ATaskCannotStopItsCaller) {
  type("sh -c '$S --time 1 -- sh -c \"kill -STOP \\$$\"; echo code $?'\n");
  see("code 124");
}

TEST_F(Terminal, APipeBesideATerminalCarriesPlainBytes) {
  type(
      "$S --quiet -- sh -c 'test -t 0 && test ! -t 1 && test -t 2 && echo re''ady >&2 && cat' | od "
      "-An -c\n");
  see("ready\r\n");
  type("a\n\x04");
  see("   a  \\n\r\n");
}

TEST_F(Terminal, ABackgroundRunLeavesTheKeyboardToTheShell) {
  type("$S --quiet -- sh -c 'echo re''ady; read line; echo got $line' &\n");
  see("ready");
  type("echo she''ll; jobs\n");
  see("shell");
  see("Running");
  type("fg\n");
  see("$line'\r\n");
  type("this\n");
  see("got this");
}

TEST_F(Terminal, APromptForAPasswordTurnsOffTheEchoWhenStdoutIsAPipe) {
  write("ask.py", R"(if 1:
    import getpass
    name = input("Name: ")
    secret = getpass.getpass("Password: ")
    print(name.upper(), secret.upper(), input("Again: ").upper()))");
  for (const char* way : {"", "$S --quiet --"}) {
    type(format("stty -g >before; {} python3 ask.py | cat; stty -g >after; echo do''ne\n", way));
    see("Name: ");
    type("anx\x7fn\n");
    EXPECT_EQ(see("Password: "), "anx\b \bn\r\n") << way;
    type("hunter2\n");
    EXPECT_FALSE(contains(see("Again: "), "hunter2")) << way;
    type("shown\n");
    const std::string rest = see("done");
    EXPECT_TRUE(contains(rest, "ANN HUNTER2 SHOWN\r\n")) << way;
    EXPECT_TRUE(contains(rest, "shown\r\n") && rest.find("shown") == rest.rfind("shown")) << way;
    EXPECT_EQ(host("cat after"), host("cat before"));
  }
}

TEST_F(Terminal, TheEchoIsBackAfterAnyEnding) {
  const auto echoes = [&] {
    termios modes{};
    check(tcgetattr(master_.get(), &modes), "read the modes");
    return (modes.c_lflag & ECHO) != 0;
  };
  const auto await_silence = [&] { ASSERT_TRUE(eventually([&] { return !echoes(); })); };
  // A script, since an interactive shell would put the modes back itself.
  write("hush", "trap : INT; stty -g >before; \"$@\" | cat; stty -g >after; echo ended\n");
  const auto expect_restored = [&] {
    see("ended");
    EXPECT_EQ(host("cat after"), host("cat before"));
    see("outer> ");
  };
  const std::string silent = "sh -c 'stty -echo -icanon -isig; exec sleep 99'";
  type(format("sh hush $S -- {}\n", silent));
  await_silence();
  type("\x03");
  expect_restored();

  type(format("sh hush $S -- {}\n", silent));
  await_silence();
  stockade({"cancel", "--grace", "0", "last"});
  expect_restored();

  const std::string id = detach({"--tty"}, silent);
  type(format("sh hush {} attach {}\n", world().stockade(), id));
  await_silence();
  type("\x03");
  expect_restored();
  stockade({"cancel", "--grace", "0", id});
}

TEST_F(Terminal, APagerKeepsItsKeys) {
  write("pager",
        "read x; exec </dev/tty; stty -icanon; echo paging; sleep 0.5; head -c 3 | tr a-z A-Z; "
        "stty icanon\n");
  type("$S --quiet -- sh -c 'echo; exec sleep 99' | sh pager\n");
  see("paging");
  type("key");
  see("KEY");
  type("\x03");
  see("outer> ");
}

// Root may always type into its terminal. Whether others may is a setting of the kernel's.

TEST_F(Terminal, TheRestOfALineThatTheTaskBeganToReadIsNotRunByTheShell) {
  for (const char* output : {"", "| cat"}) {
    type(format("$S -- sh -c 'echo re''ady; dd bs=1 count=11 status=none' {}\n", output));
    see("ready");
    type("do not run touch canary\n");
    see("did not read what was typed ahead");
    see("outer> ");
    type("echo do''ne\n");
    see("done");
    EXPECT_EQ(host("ls"), "") << output;
  }
}

}  // namespace
}  // namespace stockade::test

#include <sys/socket.h>
#include <unistd.h>

#include <random>

#include "base/digest.h"
#include "base/json.h"
#include "base/os/channel.h"
#include "base/os/event_loop.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/cgroup/versions.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

std::string random_text(std::mt19937& random, bool with_nul) {
  std::string text(random() % 12, '\0');
  for (char& c : text) c = static_cast<char>(with_nul ? random() % 256 : random() % 255 + 1);
  return text;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

using Common = Scratch;

TEST_F(Common, PathsAreComparedByWholeNames) {
  EXPECT_EQ(path_within("/a/b/c", "/a"), "b/c");
  EXPECT_EQ(path_within("/a", "/a"), "");
  EXPECT_EQ(path_within("/a", "/"), "a");
  EXPECT_EQ(path_within("/ab", "/a"), std::nullopt);
  EXPECT_EQ(normal_path("//a/./b/../c/"), "/a/c");
}

TEST_F(Common, PrintableTextHoldsNoControlCharacter) {
  EXPECT_EQ(printable("é\x1b[2J\xff\u009b"), "é\\x1b[2J\\xff\\xc2\\x9b");
}

TEST_F(Common, AShellReadsBackAnyQuotedWord) {
  std::mt19937 random(1);
  std::string script = "printf '%s\\0'";
  std::string expected;
  for (int i = 0; i < 300; ++i) {
    const std::string word = i == 0 ? "it's $(a) \\ `b`" : random_text(random, false);
    script += " " + shell_quoted(word);
    expected += word + '\0';
  }
  EXPECT_EQ(printable(script), script);
  EXPECT_TRUE(printed(Child(launch({"bash", "-c", script})).finish(), expected));
}

TEST_F(Common, JsonIsValidWhateverTheBytesAndKeepsThem) {
  std::mt19937 random(2);
  for (int i = 0; i < 2000; ++i) {
    const std::string bytes = random_text(random, true);
    const Value document = Object{{"path", bytes}};
    EXPECT_EQ(parse_byte_json(to_byte_json(document))["path"].text(), bytes);
    const Value shown = parse_json(to_json(document), "test");
    if (shown["path"].text() != bytes) {
      EXPECT_EQ(shown["path_base64"].text(), base64(bytes));
    }
  }
  EXPECT_EQ(to_json(Object{{"p", "a\xff"}}), "{\"p\":\"a\uFFFD\",\"p_base64\":\"Yf8=\"}");
}

TEST_F(Common, JsonThatCouldBeReadTwoWaysIsRefused) {
  const auto parse = [](const std::string& text) {
    return error_of([&] { parse_json(text, "f"); });
  };
  EXPECT_TRUE(contains(parse("{\"a\": 1,\n\"a\": 2}"), "f:2: not valid JSON: the key \"a\""));
  EXPECT_TRUE(contains(parse(std::string(100'000, '[')), "nested more than"));
  EXPECT_TRUE(contains(parse(std::string("{}\0{}", 5)), "NUL"));
  EXPECT_TRUE(contains(parse("\"\xff\""), "encoding"));
}

TEST_F(Common, JsonNumbersAtTheEdgesAreExactOrRefused) {
  const auto parse = [](const std::string& text) { return parse_json(text, "f"); };
  EXPECT_EQ(parse("-9223372036854775808").integer(), INT64_MIN);
  EXPECT_EQ(parse("9223372036854775808").number(), 0x1p63);
  EXPECT_EQ(parse("-1.25E+2").number(), -125);
  EXPECT_EQ(parse("0.1").number(), 0.1);
  EXPECT_EQ(parse("5e-324").number(), 0x1p-1074);
  for (const char* zero : {"0e89", "1e-400", "1e-2147483649"}) EXPECT_EQ(parse(zero).number(), 0);
  for (const char* huge : {"9e308", "-1.5e309"})
    EXPECT_TRUE(contains(error_of([&] { parse(huge); }), "too large"));
}

TEST_F(Common, DigestMatchesThePublishedVector) {
  EXPECT_EQ(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_F(Common, DescriptorsStayWithTheirMessage) {
  auto [left, right] = make_socket_pair();
  Channel sender(std::move(left));
  Channel receiver(std::move(right));
  sender.send("first", {{"n", 1}});
  sender.send("second", {}, {STDIN_FILENO, STDOUT_FILENO});
  EXPECT_EQ(receiver.expect("first").fds.size(), 0U);
  EXPECT_EQ(receiver.expect("second").fds.size(), 2U);
}

TEST_F(Common, MessagesOfAnotherVersionOrTooLargeAreRefused) {
  const auto receive = [](uint32_t version, uint32_t size) {
    std::pair<Fd, Fd> ends = make_socket_pair();
    const std::array header = {version, size};
    write_all(ends.first.get(), {reinterpret_cast<const char*>(header.data()), sizeof header});
    return error_of([&] { Channel(std::move(ends.second)).receive(); });
  };
  EXPECT_TRUE(contains(receive(Channel::kVersion + 1, 2), "version"));
  EXPECT_TRUE(contains(receive(Channel::kVersion, Channel::kMaxSize + 1), "too large"));
}

TEST_F(Common, RemovalTakesAnyDepthAndModeAndFollowsNoLink) {
  write(outside_ + "/canary", "alive");
  host(format("mkdir -p t/locked/in; ln -s {} t/link; mkfifo t/fifo; chmod 0 t/locked", outside_));
  Fd deep = open_at(AT_FDCWD, workspace_ + "/t", O_PATH);
  for (int depth = 0; depth < 3000; ++depth) deep = make_directory(deep.get(), "d", 0700);
  remove_tree(open_at(AT_FDCWD, workspace_, O_PATH).get(), "t");
  EXPECT_EQ(host("ls -A; cat ../outside/canary"), "alive");
}

TEST_F(Common, HierarchiesAreFoundThroughSharedAndPartialMounts) {
  const sandbox::MountTable mounts = sandbox::parse_mount_table(
      "30 1 0:1 /docker/x /sys/fs/c\\040g/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n"
      "31 1 0:2 /other /sys/fs/memory rw - cgroup cgroup rw,memory\n"
      "32 1 0:3 / /sys/fs/unified rw - cgroup2 cgroup2 rw\n");
  const sandbox::Hierarchies found =
      sandbox::find_hierarchies("2:cpu,cpuacct:/docker/x/y\n1:memory:/docker/x\n0::/a:b\n", mounts);
  EXPECT_EQ(found.at("cpuacct").own, "/sys/fs/c g/cpu/y");
  EXPECT_EQ(found.at("").own, "/sys/fs/unified/a:b");
  EXPECT_FALSE(found.contains("memory"));
}

// Its time has come when the loop stops, so Asio has queued it for the next run.
TEST(Timers, NoneCallsBackOnceItIsDroppedCancelledOrSetAgain) {
  using namespace std::chrono_literals;
  EventLoop loop;
  Timer stopper(loop);
  std::array<std::optional<Timer>, 4> timers;
  std::string called;
  stopper.after(0us, [&] { loop.stop(); });
  for (char name = 'a'; std::optional<Timer> & timer : timers)
    timer.emplace(loop).after(1us, [&, own = name++] { called += own; });
  usleep(1000);
  loop.run();
  timers[0].reset();
  timers[1]->cancel();
  timers[2]->after(1ms, [&] { called += 'C'; });
  loop.run();
  EXPECT_EQ(called, "dC");
}

}  // namespace
}  // namespace stockade::test

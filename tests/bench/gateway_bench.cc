// Measures the gateway beside a direct connection and tinyproxy, in a network namespace of its own.
// Usage: gateway_bench STOCKADE TINYPROXY. It is also its own client: gateway_bench WORK HOST PORT
// [VIA].

#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include "common/digest.h"
#include "common/error.h"
#include "common/path.h"
#include "common/sockets.h"
#include "common/text.h"
#include "common/tree.h"
#include "sandbox/network.h"
#include "tests/support/child.h"

namespace stockade::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kBulk = size_t{1} << 30;
constexpr size_t kBuffer = 1 << 17;
constexpr int kRequests = 1000;
constexpr int kOpen = 1000;
constexpr int kRounds = 9;
constexpr uint16_t kBulkPort = 8001;
constexpr uint16_t kSitePort = 8002;
constexpr uint16_t kHoldPort = 8003;
constexpr uint16_t kProxyPort = 8888;

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples.at(samples.size() / 2);
}

double milliseconds_since(Clock::time_point began) {
  return std::chrono::duration<double, std::milli>(Clock::now() - began).count();
}

size_t drain(int fd) {
  static std::vector<char> room(kBuffer);
  size_t total = 0;
  while (const size_t size = check(read(fd, room.data(), room.size()), "read")) total += size;
  return total;
}

std::string read_head(int fd) {
  std::string head;
  std::array<char, 1024> room;
  while (!head.ends_with("\r\n\r\n")) {
    const size_t size = check(read(fd, room.data(), room.size()), "read");
    if (size == 0) throw Error("the peer closed early: " + head);
    head.append(room.data(), size);
  }
  return head;
}

// Prints milliseconds: for the whole transfer, or the median request. The name is resolved once.
void be_client(const std::string& work, const std::string& host, const std::string& port,
               const std::string& via) {
  addrinfo* found = nullptr;
  const addrinfo hints{.ai_family = AF_INET};
  if (getaddrinfo(host.c_str(), (via.empty() ? port : via).c_str(), &hints, &found) != 0)
    throw Error("no such host");
  const auto dial = [&] {
    Fd socket(check(::socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
    check(connect(socket.get(), found->ai_addr, found->ai_addrlen), "connect");
    return socket;
  };
  const std::string place = format("{}:{}", host, port);
  const std::string request = format("GET {}/ HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n",
                                     via.empty() ? "" : "http://" + place, place);
  std::vector<double> times;
  std::vector<Fd> held;
  for (int left = work == "bulk" ? 1 : work == "hold" ? kOpen : kRequests; left > 0; --left) {
    const Clock::time_point began = Clock::now();
    Fd socket = dial();
    if (work == "bulk" && !via.empty()) {
      write_all(socket.get(), format("CONNECT {} HTTP/1.1\r\n\r\n", place));
      read_head(socket.get());
    }
    write_all(socket.get(), request);
    if (work == "hold") {
      read_head(held.emplace_back(std::move(socket)).get());
    } else if (drain(socket.get()) < (work == "bulk" ? kBulk : 1)) {
      throw Error("the reply was cut short");
    }
    times.push_back(milliseconds_since(began));
  }
  write_all(STDOUT_FILENO, format("{}\n", median(times)));
  if (work == "hold") drain(STDIN_FILENO);
}

void serve(uint16_t port, const std::function<void(Fd)>& reply) {
  Fd listener = listen_at({kLoopback4, port});
  check(fcntl(listener.get(), F_SETFL, 0), "make a socket wait");
  std::thread([listener = std::move(listener), reply] {
    while (Fd connection{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      read_head(connection.get());
      reply(std::move(connection));
    }
  }).detach();
}

void start_servers() {
  constexpr std::string_view kEmptyReply = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
  serve(kBulkPort, [bytes = std::string(kBuffer, 'x')](Fd connection) {
    for (size_t sent = 0; sent < kBulk; sent += bytes.size()) write_all(connection.get(), bytes);
  });
  serve(kSitePort, [=](Fd connection) { write_all(connection.get(), kEmptyReply); });
  serve(kHoldPort, [=](Fd connection) { write_all(connection.release(), kEmptyReply); });
}

class Bench {
 public:
  Bench(std::string stockade, std::string base)
      : stockade_(std::move(stockade)), base_(std::move(base)) {}

  Launch in_task(const char* work, uint16_t port) const {
    return {
        {stockade_, "run", "--mode", "none", "--read", self_ + ":/bench", "--allow", "api.test:*",
         "--host", "api.test=127.0.0.1", "--", "/bench", work, "api.test", std::to_string(port)},
        {"HOME=/root", "STOCKADE_HOME=" + base_ + "/state"},
        base_};
  }

  // Direct, through the gateway, and through tinyproxy. They take turns.
  std::array<double, 3> compare(const char* work, uint16_t port) const {
    const Words direct = {self_, work, "127.0.0.1", std::to_string(port)};
    const std::array<Launch, 3> ways = {Launch{direct}, in_task(work, port),
                                        Launch{direct + Words{std::to_string(kProxyPort)}}};
    std::array<std::vector<double>, 3> times;
    for (size_t turn = 0; turn < kRounds * ways.size(); ++turn) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      const Outcome outcome = Child(ways.at(turn % ways.size())).finish();
      if (outcome.code != 0) throw Error(outcome.all());
      times.at(turn % ways.size()).push_back(std::stod(outcome.out));
    }
    return {median(times[0]), median(times[1]), median(times[2])};
  }

  double resident_mib() const {
    Child task(in_task("hold", kHoldPort));
    task.await_output("\n");
    double mib = 0;
    for (const pid_t pid : children_of(children_of(task.pid()).at(0))) {
      if (name_of(pid).starts_with("stockade-gate"))
        mib = std::stod(status_field(pid, "VmHWM")) / 1024;
    }
    task.kill(SIGTERM);
    task.finish();
    return mib;
  }

 private:
  std::string stockade_;
  std::string base_;
  std::string self_ = sibling_program("gateway_bench");
};

int measure(const std::string& stockade, const std::string& tinyproxy) {
  const std::string base = "/var/tmp/stockade-bench-" + hex(random_bytes(4));
  make_directories(base, 0755);
  rlimit files{};
  check(getrlimit(RLIMIT_NOFILE, &files), "read a limit");
  files.rlim_cur = files.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &files), "raise a limit");
  enter_empty_network();
  create_file(AT_FDCWD, base + "/proxy.conf",
              format("Port {}\nListen 127.0.0.1\nTimeout 60\nLogLevel Critical\n", kProxyPort),
              0644);
  const Child proxy({{tinyproxy, "-d", "-c", base + "/proxy.conf"}});
  start_servers();

  const Bench bench(stockade, base);
  const auto [direct, ours, theirs] = bench.compare("bulk", kBulkPort);
  std::puts(format("1 GiB: direct {:.0f} ms; gateway {:.2f} times that (target: at most 1.4); "
                   "tinyproxy {:.2f}",
                   direct, ours / direct, theirs / direct)
                .c_str());
  const std::array<double, 3> each = bench.compare("requests", kSitePort);
  std::puts(format("A request on a new connection: direct {:.0f} us; the gateway adds {:.0f}, "
                   "tinyproxy {:.0f}; ratio {:.2f} (target: at most 1)",
                   1000 * each[0], 1000 * (each[1] - each[0]), 1000 * (each[2] - each[0]),
                   (each[1] - each[0]) / (each[2] - each[0]))
                .c_str());
  const double mib = bench.resident_mib();
  std::puts(format("The gateway with {} open connections: {:.1f} MiB resident (target: under 32)",
                   kOpen, mib)
                .c_str());
  Child({{stockade, "wait", "last"}, {"STOCKADE_HOME=" + base + "/state"}}).finish();
  remove_tree(open_at(AT_FDCWD, parent_path(base), O_PATH).get(), base_name(base));
  return ours <= 1.4 * direct && ours < theirs && each[1] <= each[2] && mib > 0 && mib < 32 ? 0 : 1;
}

}  // namespace
}  // namespace stockade::test

int main(int argc, char** argv) {
  try {
    if (argc == 3) return stockade::test::measure(argv[1], argv[2]);
    if (argc < 4) throw stockade::Error("usage: gateway_bench STOCKADE TINYPROXY");
    stockade::test::be_client(argv[1], argv[2], argv[3], argc > 4 ? argv[4] : "");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gateway_bench: %s\n", error.what());
    return 2;
  }
}

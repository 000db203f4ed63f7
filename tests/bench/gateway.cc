// The gateway, beside a direct connection and tinyproxy.

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

constexpr size_t kBuffer = 1 << 17;
constexpr uint16_t kBulkPort = 8001;
constexpr uint16_t kSitePort = 8002;
constexpr uint16_t kProxyPort = 8888;

size_t drain(int fd) {
  static std::vector<char> room(kBuffer);
  size_t total = 0;
  while (const size_t size = check(read(fd, room.data(), room.size()), "read")) total += size;
  return total;
}

void read_head(int fd) {
  std::array<char, 1024> room;
  for (std::string head; !head.ends_with("\r\n\r\n");) {
    const size_t size = check(read(fd, room.data(), room.size()), "read");
    if (size == 0) throw Error("the peer closed early: " + head);
    head.append(room.data(), size);
  }
}

std::vector<double> compare_routes(const Bench& bench, const std::string& title, const char* work,
                                   uint16_t port, size_t count) {
  const auto by = [&](const char* name, const Words& lead, const char* host, const Words& proxy) {
    const Words line =
        lead + Words{"client", work, host, std::to_string(port), std::to_string(count)} + proxy;
    return Way{name, [&bench, line] { return std::stod(bench.run(line)); }};
  };
  const std::string self = sibling_program("bench");
  std::vector<Way> ways = {by("direct", {self}, "127.0.0.1", {}),
                           by("stockade",
                              bench.task({"--read", self + ":/bench", "--allow", "api.test:*",
                                          "--host", "api.test=127.0.0.1"}) +
                                  Words{"/bench"},
                              "api.test", {})};
  if (!bench.peers.empty())
    ways.push_back(by("tinyproxy", {self}, "127.0.0.1", {std::to_string(kProxyPort)}));
  return Bench::compare(title, ways, bench.rounds(9), 100);
}

}  // namespace

// Prints the median milliseconds of a request. For "bulk" there is one, and COUNT is its bytes.
void be_client(const Words& arguments) {
  const std::string& work = arguments.at(0);
  const std::string place = format("{}:{}", arguments.at(1), arguments.at(2));
  const size_t count = std::stoul(arguments.at(3));
  const bool has_proxy = arguments.size() > 4;
  addrinfo* found = nullptr;
  const addrinfo hints{.ai_family = AF_INET};
  if (getaddrinfo(arguments[1].c_str(), arguments[has_proxy ? 4 : 2].c_str(), &hints, &found) != 0)
    throw Error("no such host");

  std::vector<Fd> held;
  const auto ask = [&] {
    Fd socket(check(::socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
    check(connect(socket.get(), found->ai_addr, found->ai_addrlen), "connect");
    if (work == "bulk" && has_proxy) {
      write_all(socket.get(), format("CONNECT {} HTTP/1.1\r\n\r\n", place));
      read_head(socket.get());
    }
    write_all(socket.get(), format("GET {}/ HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n",
                                   has_proxy ? "http://" + place : "", place));
    if (work == "hold") return read_head(held.emplace_back(std::move(socket)).get());
    if (drain(socket.get()) < (work == "bulk" ? count : 1)) throw Error("the reply was cut short");
  };
  std::vector<double> times(work == "bulk" ? 1 : count);
  for (double& time : times) time = milliseconds_of(ask);
  say(format("{}", quantile(times, 50)));
}

void measure_gateway(Bench& bench) {
  const size_t bulk = static_cast<size_t>(bench.rounds(1024)) << 20;
  create_file(AT_FDCWD, "../proxy.conf",
              format("Port {}\nListen 127.0.0.1\nTimeout 60\nLogLevel Critical\n", kProxyPort),
              0644);
  const Child proxy(
      bench.launch({bench.peers + "/debian/usr/bin/tinyproxy", "-d", "-c", "../proxy.conf"}));
  serve(kBulkPort, [bulk, bytes = std::string(kBuffer, 'x')](Fd connection, const std::string&) {
    for (size_t sent = 0; sent < bulk; sent += bytes.size()) write_all(connection.get(), bytes);
  });
  serve(kSitePort, [](Fd connection, const std::string&) {
    write_all(connection.get(), "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  });

  const std::vector<double> times =
      compare_routes(bench, format("{} MiB", bulk >> 20), "bulk", kBulkPort, bulk);
  bench.score({"1 GiB through the gateway", "times direct", times[1] / times[0], 1.4});
  compare_routes(bench, "A request on a new connection", "requests", kSitePort, bench.rounds(1000));
}

}  // namespace stockade::test

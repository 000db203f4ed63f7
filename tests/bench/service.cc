// Many tasks through a service that is killed now and then.

#include <sys/socket.h>
#include <sys/un.h>
#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>
#include "base/json.h"
#include "base/text.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

using namespace std::chrono_literals;

constexpr int kClients = 50;
constexpr int kKills = 3;

// Empty if the service is down, or goes down.
std::string request(const std::string& text) {
  const Fd line(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  const sockaddr_un address{AF_UNIX, "../state/service.sock"};
  try {
    check(connect(line.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "connect");
    check(send(line.get(), text.data(), text.size(), MSG_NOSIGNAL), "send");
    return read_all(line.get());
  } catch (const Error&) {
    return {};
  }
}

// As a careful client does: again, under the same key, until it is accepted.
void submit(int key, const std::string& marks) {
  const std::string body =
      to_json(Object{{"command", Value::Array{"sh", "-c", format("echo {} >>{}", key, marks)}},
                     {"policy", Object{{"files", Object{{"write", Value::Array{marks}}}}}}});
  const std::string text =
      format("POST /v1/tasks HTTP/1.0\r\nIdempotency-Key: {}\r\nContent-Length: {}\r\n\r\n{}", key,
             body.size(), body);
  if (!eventually([&] { return request(text).starts_with("HTTP/1.1 20"); }, 120))
    throw Error("a task was not accepted: " + request(text));
}

// Of the launcher, the front, the monitors and their workers; a supervisor is its task's.
double mebibytes_of(pid_t process) {
  if (name_of(process).starts_with("stockade-sup")) return 0;
  double total = proportional_mib(process);
  for (const pid_t child : children_of(process)) total += mebibytes_of(child);
  return total;
}

struct Load {
  double milliseconds;
  double mebibytes;
};

Load serve_many(const Bench& bench, int count, const std::string& marks) {
  std::optional<Child> service;
  const auto restart = [&] {
    service.emplace(bench.launch({bench.stockade, "serve", "--json"})).await_output("\n");
  };
  const auto count_of = [&](const char* name) {
    return std::ssize(list_directory(open_at(AT_FDCWD, format("../state/{}", name), O_PATH).get()));
  };
  restart();
  Load load{};
  load.milliseconds = milliseconds_of([&] {
    std::atomic<int> next = 0;
    std::vector<std::future<void>> clients(kClients);
    for (std::future<void>& client : clients) {
      client = std::async(std::launch::async, [&] {
        for (int key = 0; (key = next++) < count;) submit(key, marks);
      });
    }
    // The first kill is among the submissions, and the last among the runs.
    for (int kills = 0, look = 0;
         kills < kKills || !clients.empty() || count_of("service/queue") + count_of("live") > 0;
         ++look) {
      std::this_thread::sleep_for(50ms);
      if (look % 10 == 0) load.mebibytes = std::max(load.mebibytes, mebibytes_of(service->pid()));
      std::erase_if(clients, [](std::future<void>& client) {
        return client.wait_for(0s) == std::future_status::ready && (client.get(), true);
      });
      const int64_t steps =
          std::min<int>(next, count) + std::ranges::count(read_file(AT_FDCWD, marks), '\n');
      if (kills == kKills || steps < int64_t{count} * (kills + 1) / 2) continue;
      restart();
      ++kills;
    }
  });
  return load;
}

}  // namespace

void measure_service(Bench& bench) {
  const int count = bench.rounds(2000);
  const std::string marks = bench.directory + "/marks";
  bench.shell(
      "mkdir -p ../state; touch ../marks; printf '[service]\\nconcurrency = 8\\n' "
      ">../state/config.toml");
  const double direct = run_many(
      bench, bench.task({"--write", marks}) + Words{"sh", "-c", "echo 0 >>" + marks}, count);
  bench.shell(": >../marks; sync");
  const Load served = serve_many(bench, count, marks);
  if (bench.shell("sort -n ../marks") != bench.shell(format("seq 0 {}", count - 1)))
    throw Error("a task did not run exactly once");
  say(
      format("\n{} tasks from {} clients, with the service killed {} times: each ran once, in "
             "{:.0f} ms; by the command line, {:.0f} ms",
             count, kClients, kKills, served.milliseconds, direct));
  bench.score(
      {"Tasks by the service", "times the command line", served.milliseconds / direct, 1.25});
  bench.score({"The service", "MiB", served.mebibytes, 64});
}

}  // namespace stockade::test

// What the built-in loop adds to a turn, beside a client that only sends the same requests.

#include <sys/socket.h>
#include <unistd.h>
#include <algorithm>
#include <mutex>
#include "base/os/sockets.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

constexpr uint16_t kPort = 8005;
constexpr int kTurns = 50;

constexpr const char* kHarness = R"(
  mkdir -p ../state ../harness; echo text >file
  printf '[providers.local]\napi = "openai"\nbase_url = "http://localhost:8005/v1"\nmodels.m = {input = 0, output = 0}' >../state/config.toml
  printf 'name = "n"\nprovider = "local"\nmodel = "m"\ntools = ["read_file"]\nmax_turns = 99' >../harness/agent.toml
  printf '[[checks]]\nmatches = "."' >../harness/acceptance.toml
)";

// What the model server has seen of one conversation.
struct Seen {
  std::mutex turn;
  std::vector<std::string> requests;
  std::chrono::steady_clock::time_point first;
  double milliseconds_a_turn = 0;
  std::function<void()> at_last_turn;
};

void reply(Seen& seen, int connection, std::string request) {
  read_body(connection, request);
  const std::scoped_lock lock(seen.turn);
  const auto now = std::chrono::steady_clock::now();
  if (seen.requests.empty()) seen.first = now;
  seen.requests.push_back(request);
  seen.milliseconds_a_turn =
      std::chrono::duration<double, std::milli>(now - seen.first).count() / kTurns;
  const bool is_last = seen.requests.size() > kTurns;
  if (is_last && seen.at_last_turn) seen.at_last_turn();
  const char* delta =
      is_last
          ? R"({"content": "done"})"
          : R"({"tool_calls": [{"index": 0, "function": {"name": "read_file", "arguments": "{\"path\": \"file\"}"}}]})";
  write_all(
      connection,
      format(
          "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
          R"(data: {{"choices": [{{"delta": {}, "finish_reason": "stop"}}], "usage": {{"prompt_tokens": 1, "completion_tokens": 1}}}})"
          "\n\ndata: [DONE]\n\n",
          delta));
}

void send_bare(const std::string& request) {
  const Fd socket(check(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  if (connect_to(socket.get(), {kLoopback4, kPort}) != 0) throw Error("cannot connect");
  write_all(socket.get(), request);
  read_all(socket.get());
}

double peak_of_agent(pid_t pid) {
  double mib = name_of(pid) == "stockade-agent" ? std::stod(status_field(pid, "VmHWM")) / 1024 : 0;
  for (const pid_t child : children_of(pid)) mib += peak_of_agent(child);
  return mib;
}

}  // namespace

void measure_loop(Bench& bench) {
  static Seen seen;
  serve(kPort,
        [](Fd connection, const std::string& request) { reply(seen, connection.get(), request); });
  bench.shell(kHarness);
  double mib = 0;
  const auto converse = [&](const std::function<void(const Words& last)>& speak) {
    std::unique_lock lock(seen.turn);
    const Words last = std::exchange(seen.requests, {});
    lock.unlock();
    speak(last);
    lock.lock();
    return seen.milliseconds_a_turn;
  };
  const auto in_loop = [&](const Words&) {
    bench.shell("$S run --quiet ../harness --input Read.");
  };
  seen.at_last_turn = [&] { mib = std::max(mib, peak_of_agent(getpid())); };
  converse(in_loop);
  const std::vector<double> times = Bench::compare(
      format("A turn, of {}", kTurns),
      {{"a bare client",
        [&] {
          return converse([](const Words& last) { std::ranges::for_each(last, send_bare); });
        }},
       {"the loop, its tool, the gateway and the journal", [&] { return converse(in_loop); }}},
      bench.rounds(15));
  seen.at_last_turn = {};
  bench.score({"A turn of the agent loop", "ms more than a bare client", times[1] - times[0], 2});
  bench.score({"The agent loop", "MiB", mib, 16});
}

}  // namespace stockade::test

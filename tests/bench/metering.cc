// What metering adds to a large request to a model.

#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

// Sends a conversation of 1 MB that grows by a turn each time, and prints the median milliseconds.
constexpr const char* kConversation = R"(
import http.client, json, statistics, sys, time
text = open("/usr/share/common-licenses/GPL-3").read()
def turn(n): return {"role": "user", "content": f"{n} {text[n * 53 % 30000:][:4000]}"}
said, times = [turn(n) for n in range(235)], []
connection = http.client.HTTPConnection("localhost", 8007)
for n in range(235, 265):
  said.append(turn(n))
  body = json.dumps({"model": "m", "max_tokens": 100, "messages": said}).encode()
  start = time.perf_counter()
  connection.request("POST", "/v1/chat/completions", body)
  reply = connection.getresponse()
  assert reply.status == 200 and reply.read()
  times.append(time.perf_counter() - start)
print(statistics.median(times) * 1000)
)";

constexpr const char* kMeteredProvider = R"(
  mkdir -p ../state
  printf '[providers.local]\napi = "openai"\nbase_url = "http://localhost:8007/v1"\nmodels.m = {input = 1, output = 1}' >../state/config.toml
  printf '[[network.rules]]\nhost = "localhost"\nmethods = ["POST"]' >../inspected.toml
)";

}  // namespace

void measure_metering(Bench& bench) {
  serve(8007, [](Fd connection, std::string request) {
    read_body(connection.get(), request);
    write_all(connection.get(),
              "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
              R"({"usage": {"prompt_tokens": 250000, "completion_tokens": 1}})");
  });
  bench.shell(kMeteredProvider);
  const auto way = [&](const char* name, const Words& flags) {
    return Way{
        name, [&bench, flags] {
          return std::stod(bench.run(bench.task(flags) + Words{"python3", "-c", kConversation}));
        }};
  };
  const std::vector<double> times = Bench::compare(
      "A request of 1 MB",
      {way("inspected", {"--allow", "localhost:8007", "--policy", "../inspected.toml"}),
       way("screened and metered", {"--provider", "local", "--cost", "100"})},
      bench.rounds(5));
  bench.await_release();
  bench.score({"Metering a request of 1 MB", "ms more than inspecting it", times[1] - times[0], 2});
}

}  // namespace stockade::test

// What it costs to start something.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "base/os/channel.h"
#include "protocol/control.h"
#include "protocol/control_socket.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

constexpr const char* kPrepareRunc = R"(
  mkdir -p ../runc/rootfs/usr; cd ../runc; ln -s usr/bin usr/lib usr/lib64 rootfs; runc spec
  python3 -c 'import json
spec = json.load(open("config.json"))
spec["process"] |= {"args": ["true"], "terminal": False}
spec["mounts"].append({"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]})
json.dump(spec, open("config.json", "w"))'
  echo '{"network": {"allowedDomains": [], "deniedDomains": []},
         "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}' >../srt.json
)";

}  // namespace

// A supervisor outlives its client, and so comes to this process to be waited for.
double run_many(const Bench& bench, const Words& command, int count) {
  constexpr size_t kAtOnce = 8;
  return in_child([&] {
           check(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a reaper");
           return milliseconds_of([&] {
             std::set<pid_t> running;
             for (pid_t ended = 0; ended >= 0;) {
               for (; count > 0 && running.size() < kAtOnce; --count)
                 running.insert(bench.spawn(command));
               int status = 0;
               ended = wait(&status);
               if (running.erase(ended) && status != 0) throw Error(command[0] + " failed");
             }
           });
         })
      .number();
}

void measure_start(Bench& bench) {
  const Words work = {"true"};
  const Way peer = bench.way("bubblewrap", bench.bubblewrap() + work);
  const std::vector<double> times =
      Bench::compare("Start and exit of true",
                     {peer, bench.way("stockade", bench.task() + work),
                      bench.way("bare namespaces", Bench::bare() + work)},
                     bench.rounds(300));
  bench.score({"Start and exit", "times bubblewrap", times[1] / times[0], 1});
  if (bench.peers.empty()) return;
  bench.shell(kPrepareRunc);
  Bench::compare("The same, in the slower peers",
                 {peer,
                  bench.way("runc", {"runc", "--root", "../runc/state", "run", "--bundle",
                                     "../runc", format("stockade-bench-{}", getpid())}),
                  bench.way("sandbox-runtime", {bench.peers + "/srt/node_modules/.bin/srt",
                                                "--settings", "../srt.json", "true"})},
                 bench.rounds(20));
}

void measure_request(Bench& bench) {
  serve(8000, [](Fd connection, const std::string&) {
    write_all(connection.get(), "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  });
  const std::vector<double> times = Bench::compare(
      "Start, one request by curl, and exit",
      {bench.way("bubblewrap, on the host's network",
                 bench.bubblewrap({"--share-net"}) + Words{"curl", "-fs", "http://127.0.0.1:8000"}),
       bench.way("stockade",
                 bench.task({"--allow", "api.test:8000", "--host", "api.test=127.0.0.1"}) +
                     Words{"curl", "-fs", "http://api.test:8000"})},
      bench.rounds(200), 60);
  bench.score({"Start with one request", "times bubblewrap", times[1] / times[0], 2});
}

void measure_exec(Bench& bench) {
  const std::string id(trim(bench.shell("$S run --detach")));
  const Fd task = open_at(AT_FDCWD, format("{}/state/tasks/{}", bench.directory, id), O_PATH);
  const auto exec = [&] {
    Channel control(protocol::connect_for_control(task.get()));
    protocol::send(control, protocol::ExecRequest{.command = {"true"}});
    const auto streams = protocol::expect<protocol::reply::Streams>(control);
    if (protocol::expect<protocol::reply::Ended>(control).result["exit_code"].integer() != 0)
      throw Error("an exec failed");
  };
  const std::vector<double> times =
      Bench::compare("true in a live task",
                     {bench.way("a bubblewrap start", bench.bubblewrap() + Words{"true"}),
                      {"over the control socket", [&] { return milliseconds_of(exec); }},
                      bench.way("stockade exec", {bench.stockade, "exec", id, "--", "true"})},
                     bench.rounds(200));
  bench.run({bench.stockade, "cancel", id});
  bench.score({"exec in a live task", "times a bubblewrap start", times[1] / times[0], 0.4});
}

void measure_rate(Bench& bench) {
  const int count = bench.rounds(1000);
  const auto many = [&](const char* name, const Words& lead) {
    return Way{name, [&, lead] { return run_many(bench, lead + Words{"true"}, count); }};
  };
  const std::vector<double> times =
      Bench::compare(format("{} tasks, eight at a time", count),
                     {many("bubblewrap", bench.bubblewrap()), many("stockade", bench.task()),
                      many("bare namespaces", Bench::bare())},
                     bench.rounds(3), 10 * bench.rounds(100));
  bench.score({"1,000 short tasks", "times bubblewrap", times[1] / times[0], 1});
}

}  // namespace stockade::test

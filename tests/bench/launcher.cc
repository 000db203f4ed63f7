// What the launcher costs an ordinary user, beside root.

#include <csignal>

#include "tests/bench/bench.h"

namespace stockade::test {

void measure_launcher(Bench& bench) {
  constexpr const char* kUser = "54321";
  const std::string socket = bench.directory + "/launcher.sock";
  Child launcher(bench.launch({bench.stockade, "launcher", "--json", "--socket", socket, "--state",
                               bench.directory + "/launcher", "--user", kUser}));
  launcher.await_output("socket");
  Bench::make_files(bench.directory + "/large", bench.rounds(25'000), 4096);
  bench.shell(
      format("chmod 755 .. ../..; mkdir ../own; chown -R {0}:{0} . ../own ../large", kUser));
  // Both ways go through the same two programs, so neither pays for them alone.
  const auto as = [&](const std::string& user, const std::string& way, const Words& rest) {
    return Words{"setpriv",
                 "--reuid",
                 user,
                 "--regid",
                 user,
                 "--clear-groups",
                 "env",
                 "STOCKADE_LAUNCHER=" + way,
                 format("STOCKADE_HOME={}/{}", bench.directory,
                        user == "0" ? "state" : "own/" + base_name(way)),
                 bench.stockade,
                 "run",
                 "--quiet",
                 "--confinement",
                 "auto"} +
           rest;
  };
  const auto compare = [&](const std::string& title, const Words& rest, int rounds) {
    const std::vector<double> times =
        Bench::compare(title,
                       {bench.way("root", as("0", "none", rest)),
                        bench.way("through the launcher", as(kUser, socket, rest)),
                        bench.way("rootless", as(kUser, "none", rest))},
                       bench.rounds(rounds), 60);
    return times[1] / times[0];
  };
  bench.score({"Start through the launcher", "times root's",
               compare("Start and exit of true", {"--", "true"}, 200), 1});
  bench.score({"Search through the launcher", "times root's",
               compare("A search of 25,000 files",
                       {"--workspace", "../large", "--", "sh", "-c", "! grep -r absent ."}, 9),
               1.05});
  launcher.kill(SIGTERM);
  launcher.finish();
}

}  // namespace stockade::test

// Builds and groups, beside buildah and podman.

#include "base/text.h"
#include "tests/bench/bench.h"

namespace stockade::test {
namespace {

constexpr const char* kProject = R"sh(
mkdir -p app/src; cd app
for n in $(seq 200); do head -c 4096 /dev/urandom >src/$n; done
cat >Dockerfile <<'EOF'
FROM debian AS tools
RUN useradd -m app && cp -a /usr/share/perl5 /opt/perl
COPY src /src
RUN tar -czf /src.tgz /src 2>/dev/null
FROM debian
ENV MODE=test
WORKDIR /app
COPY --from=tools /src.tgz .
RUN tar -xzf src.tgz && rm src.tgz
COPY src/1 /etc/one
RUN chmod -R go-rwx /app
CMD ["sleep", "999"]
EOF
cat >compose.yaml <<'EOF'
services:
  a: {image: debian, command: sleep 999}
  b: {image: debian, command: sleep 999}
  c: {image: debian, command: sleep 999}
EOF
)sh";

}  // namespace

// Podman is given its quickest way: the members start at once, with no network to set up
// and no compose file to read.
void measure_containers(Bench& bench) {
  const std::string root = STOCKADE_SOURCES "/.cache/programs/root.tar";
  const std::string places = format(
      "--root {0}/store --runroot {0}/run --storage-driver overlay "
      "--cgroup-manager cgroupfs",
      bench.directory);
  const std::string podman = format(
      "podman {} --tmpdir {}/podman --events-backend none --runtime runc", places, bench.directory);
  const std::string limits = "--ulimit nofile=1024:1024 --ulimit nproc=4096:4096";
  const std::string buildah = format(
      "buildah {} build -q --layers --runtime runc --network none {} -t app", places, limits);
  bench.shell(
      format("$S image import {0} debian; {1} import -q {0} debian; {2}", root, podman, kProject));
  const auto way = [&](const char* name, const std::string& script,
                       const std::string& after = "true") {
    return Way{name, [&bench, script, after] {
                 const double time = milliseconds_of([&] { bench.shell(script); });
                 bench.shell(after);
                 return time;
               }};
  };
  const std::vector<double> cold =
      Bench::compare("A build with no cache",
                     {way("buildah", buildah + " --no-cache app"),
                      way("Stockade", "$S image build -q --no-cache app app")},
                     bench.rounds(7));
  bench.score({"A cold build", "times buildah", cold[1] / cold[0], 1});
  const std::vector<double> cached = Bench::compare(
      "A build that is all cached",
      {way("buildah", buildah + " app"), way("Stockade", "$S image build -q app app")},
      bench.rounds(15));
  bench.score({"A cached build", "times buildah", cached[1] / cached[0], 0.2});
  const std::vector<double> group =
      Bench::compare("Three services up",
                     {way("podman",
                          format("for name in a b c; do {} run -d --name $name --network none {} "
                                 "debian sleep 999 & done; wait",
                                 podman, limits),
                          format("test $({0} ps -q | wc -l) = 3; {0} rm -f -t 0 a b c", podman)),
                      way("Stockade", "$S up -q -f app/compose.yaml", "$S down app")},
                     bench.rounds(15));
  bench.score({"A group of three", "times podman", group[1] / group[0], 0.2});
  bench.shell(podman + " rmi -af; umount store/overlay || true");
}

}  // namespace stockade::test

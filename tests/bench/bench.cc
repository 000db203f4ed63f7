#include "tests/bench/bench.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/digest.h"
#include "base/os/sockets.h"
#include "protocol/control_socket.h"
#include "sandbox/network.h"

namespace stockade::test {

Bench::Bench(std::string program, std::string peer_programs, int effort)
    : stockade(std::move(program)),
      peers(std::move(peer_programs)),
      base_("/var/tmp/stockade-bench-" + hex(random_bytes(4))),
      effort_(effort) {
  rlimit files{};
  check(getrlimit(RLIMIT_NOFILE, &files), "read a limit");
  files.rlim_cur = files.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &files), "raise a limit");
  sandbox::enter_empty_network();
}

Bench::~Bench() {
  try {
    remove_tree(open_at(AT_FDCWD, parent_path(base_), O_PATH).get(), base_name(base_));
  } catch (const Error& error) {
    say(error.what());
  }
}

void Bench::begin(const std::string& part) {
  directory = join_path(base_, part);
  for (const char* name : {"workspace", "home"}) make_directories(join_path(directory, name), 0755);
  check(chdir((directory + "/workspace").c_str()), "enter the workspace");
  sync();
}

Launch Bench::launch(Words command) const {
  return {std::move(command),
          {"PATH=/usr/sbin:/usr/bin:/bin", "S=" + stockade, format("HOME={}/home", directory),
           format("STOCKADE_HOME={}/state", directory)},
          "."};
}

std::string Bench::run(const Words& command) const {
  const Outcome outcome = Child(launch(command)).finish();
  if (outcome.code != 0) throw Error(format("{} failed: {}", join(command, " "), outcome.all()));
  return outcome.out;
}

pid_t Bench::spawn(const Words& command) const {
  const Launch how = launch(command);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command.at(0).c_str(), nullptr, nullptr, exec_array(how.arguments).data(),
                   exec_array(how.environment).data());
  if (error != 0) throw Error::from_errno(error, "start " + command[0]);
  return pid;
}

double Bench::time(const Words& command) const {
  return milliseconds_of([&] {
    int status = -1;
    waitpid(spawn(command), &status, 0);
    if (status != 0) throw Error(join(command, " ") + " failed");
  });
}

Way Bench::way(std::string name, const Words& command) const {
  return {std::move(name), [this, command] { return time(command); }};
}

void Bench::make_files(const std::string& top, int count, size_t bytes) {
  const std::string text(bytes, 'x');
  for (int file = 0; file < count; ++file) {
    const std::string folder = format("{}/{}", top, file / 100);
    if (file % 100 == 0) make_directories(folder, 0755);
    create_file(AT_FDCWD, format("{}/{}", folder, file), text, 0644);
  }
}

double Bench::disk_mib(const std::string& path) const {
  await_release();
  return std::stod(run({"du", "-sk", path})) / 1024;
}

Words Bench::bubblewrap(const Words& flags) const {
  const std::string workspace = directory + "/workspace";
  Words line = {
      "/usr/bin/bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind",
      "/usr",           "/usr"};
  for (const std::string name : {"bin", "lib", "lib64"})
    line = line + Words{"--symlink", "usr/" + name, "/" + name};
  return line + Words{"--proc", "/proc",  "--dev",   "/dev",   "--tmpfs",
                      "/tmp",   "--bind", workspace, workspace} +
         flags;
}

std::vector<pid_t> Bench::supervisors() const {
  std::vector<pid_t> pids;
  for (const std::string& id :
       list_directory(open_at(AT_FDCWD, directory + "/state/live", O_PATH).get())) {
    const Fd socket = protocol::connect_for_control(
        open_at(AT_FDCWD, format("{}/state/tasks/{}", directory, id), O_PATH).get());
    ucred peer{};
    socklen_t size = sizeof peer;
    if (socket && getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
      pids.push_back(peer.pid);
  }
  return pids;
}

void Bench::await_release() const {
  const Fd live = open_if_present(AT_FDCWD, directory + "/state/live", O_PATH);
  if (live && !eventually([&] { return list_directory(live.get()).empty(); }, 120))
    throw Error("a task is still live");
}

std::vector<double> Bench::compare(const std::string& title, const std::vector<Way>& ways,
                                   int rounds, int pause_ms) {
  std::vector<std::vector<double>> samples(ways.size());
  for (size_t turn = 0; turn < rounds * ways.size(); ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    samples[turn % ways.size()].push_back(ways[turn % ways.size()].once());
  }
  say(format("\n{:<50}{:>12}{:>12}{:>8}", format("{} ({} rounds)", title, rounds), "median ms",
             "99th ms", "ratio"));
  std::vector<double> medians;
  for (size_t way = 0; way < ways.size(); ++way) {
    medians.push_back(quantile(samples[way], 50));
    say(format("  {:<48}{:>12.2f}{:>12.2f}{:>8.2f}", ways[way].name, medians[way],
               quantile(samples[way], 99), medians[way] / medians[0]));
  }
  return medians;
}

void say(const std::string& line) {
  write_all(STDOUT_FILENO, line + "\n");
}

double milliseconds_of(const std::function<void()>& work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began)
      .count();
}

double proportional_mib(pid_t pid) {
  try {
    const std::string rollup = read_file(AT_FDCWD, format("/proc/{}/smaps_rollup", pid));
    return std::stod(rollup.substr(rollup.find("\nPss:") + 5)) / 1024;
  } catch (const Error& error) {
    if (error.code() != ENOENT && error.code() != ESRCH) throw;
    return 0;
  }
}

double quantile(std::vector<double> samples, size_t percent) {
  std::ranges::sort(samples);
  return samples.at((samples.size() - 1) * percent / 100);
}

void serve(uint16_t port, const std::function<void(Fd, const std::string&)>& reply) {
  Fd listener = listen_at({kLoopback4, port});
  check(fcntl(listener.get(), F_SETFL, 0), "make a socket wait");
  std::thread([listener = std::move(listener), reply] {
    while (Fd connection{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      std::string request;
      std::array<char, 16384> room;
      for (ssize_t size = 1; size > 0 && request.find("\r\n\r\n") == std::string::npos;) {
        size = read(connection.get(), room.data(), room.size());
        request.append(room.data(), std::max<ssize_t>(size, 0));
      }
      reply(std::move(connection), request);
    }
  }).detach();
}

void read_body(int connection, std::string& request) {
  const size_t length =
      std::stoul(request.substr(lower_case(request).find("content-length:") + 15));
  for (std::array<char, 16384> room; request.size() < request.find("\r\n\r\n") + 4 + length;)
    request.append(room.data(), check(read(connection, room.data(), room.size()), "read"));
}

}  // namespace stockade::test

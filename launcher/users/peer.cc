#include "launcher/users/peer.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>

#include <array>

#include "base/os/process.h"
#include "base/os/sockets.h"
#include "base/text.h"

namespace stockade::launcher {
namespace {

using FileId = std::pair<dev_t, ino_t>;

FileId id_of_file(int fd) {
  const struct stat status = status_of(fd);
  return {status.st_dev, status.st_ino};
}

FileId id_at(const std::string& path) {
  const Fd file = open_if_present(AT_FDCWD, path, O_PATH);
  return file ? id_of_file(file.get()) : FileId();
}

// A mount's id is unique across namespaces, so only a process that can reach this root has it.
bool is_own_root(int directory) {
  const auto place_of = [](int fd, const char* path) {
    struct statx status{};
    check(statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID | STATX_INO, &status),
          "look at a root directory");
    return std::pair(status.stx_mnt_id, status.stx_ino);
  };
  return place_of(directory, "") == place_of(AT_FDCWD, "/");
}

Error refused_namespace(const char* what) {
  return {ErrorKind::kForbidden, format("the launcher does not serve a process that has {}", what),
          "run it on the host, or set STOCKADE_LAUNCHER=none to run rootless"};
}

void join_namespace(int space, int type, const char* what) {
  struct statfs system{};
  const bool is_namespace = fstatfs(space, &system) == 0 && system.f_type == NSFS_MAGIC;
  const Fd owner(is_namespace ? ioctl(space, NS_GET_USERNS) : -1);
  if (!owner || id_of_file(owner.get()) != id_at("/proc/self/ns/user"))
    throw refused_namespace(what);
  check(setns(space, type), "join the caller's namespace");
}

}  // namespace

Caller ids_of_peer(int connection) {
  const auto peer = socket_option<ucred>(connection, SO_PEERCRED);
  socklen_t size = 0;
  getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // Gives the size.
  std::vector<gid_t> groups(size / sizeof(gid_t));
  check(getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size), "read groups");
  return {.uid = peer.uid, .gid = peer.gid, .groups = std::move(groups)};
}

// Another process may have taken the pid. The directory stays with its process.
void read_limits_of_peer(int connection, protocol::AdmittedUser& user) {
  const auto peer = socket_option<ucred>(connection, SO_PEERCRED);
  const std::string process = format("/proc/{}", peer.pid);
  if (id_at(process + "/ns/pid") != id_at("/proc/self/ns/pid"))
    throw refused_namespace("gone, or has another PID namespace");
  const Fd directory = open_at(AT_FDCWD, process, O_PATH);
  user.nice = getpriority(PRIO_PROCESS, peer.pid);
  cpu_set_t processors{};
  sched_getaffinity(peer.pid, sizeof processors, &processors);  // Fails with over 1024 of them.
  for (int number = 0; number < CPU_SETSIZE; ++number) {
    if (CPU_ISSET(number, &processors)) user.processors.push_back(number);
  }
  const std::string status = read_file(directory.get(), "status");
  const std::string_view ids = std::string_view(status).substr(status.find("\nUid:"));
  if (split(ids, '\t').at(2) != std::to_string(peer.uid)) throw refused_namespace("gone");
  user.oom_score_adj = read_file(directory.get(), "oom_score_adj");
  const std::string table = read_file(directory.get(), "limits");
  // After a heading, each line has a name of 26 characters, and the two limits.
  constexpr size_t kNameWidth = 26;
  const std::vector<std::string_view> lines = split(table, '\n');
  if (lines.empty()) throw refused_namespace("gone");
  for (size_t line = 1; line < lines.size(); ++line) {
    const std::vector<std::string_view> words = split(lines[line].substr(kNameWidth), ' ');
    user.limits.push_back({static_cast<int>(line - 1),
                           parse_number<int64_t>(words.at(0)).value_or(-1),
                           parse_number<int64_t>(words.at(1)).value_or(-1)});
  }
}

bool join_namespaces_of_peer(int connection, int root, int mounts, const std::string& state) {
  // The kernel makes the accepted socket in the network namespace of the socket that connects.
  const Fd network(check(ioctl(connection, SIOCGSKNS), "find the caller's network"));
  const bool has_own_network = id_of_file(network.get()) != id_at("/proc/self/ns/net");
  if (has_own_network)
    join_namespace(network.get(), CLONE_NEWNET, "a network namespace of a user's making");
  if (is_own_root(root)) return has_own_network;

  // Root's programs run from there, and tasks' ids are leased in /run.
  const auto landmarks = [&] {
    return std::array{id_at("/"), id_at("/run"), id_at(sibling_program("")), id_at(state)};
  };
  const auto before = landmarks();
  join_namespace(mounts, CLONE_NEWNS, "a mount namespace of a user's making");
  if (!is_own_root(root) || landmarks() != before)
    throw refused_namespace("another root directory, or cannot see the launcher's files");
  return true;
}

}  // namespace stockade::launcher

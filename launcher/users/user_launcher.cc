#include "launcher/users/user_launcher.h"

#include <poll.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/console.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/os/sockets.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "launcher/users/user_server.h"

namespace stockade::launcher {
namespace {

// Whoever could rename a directory on the way could choose what root mounts and removes.
std::string prepare_state(const std::string& given) {
  make_directories(given, S_IRWXU);
  std::string state = real_path(given);
  for (std::string path = state; path != "/"; path = parent_path(path)) {
    const struct stat status = status_at(AT_FDCWD, path).value();
    const bool is_shared =
        (status.st_mode & (status.st_gid == 0 ? S_IWOTH : S_IWOTH | S_IWGRP)) != 0;
    if (status.st_uid != 0 || (is_shared && (path == state || !(status.st_mode & S_ISVTX))))
      throw Error(format("--state: users other than root can change {}", path),
                  "name a directory that only root can write, in directories of root's");
  }
  return state;
}

// Closing a connection drops the descriptors that are queued on it, and a socket among those may be
// set to linger for as long as its sender likes. A signal ends that wait.
void close_without_lingering(Fd connection) {
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int) {};
  struct sigaction usual{};
  sigaction(SIGALRM, &interrupt, &usual);
  const itimerval each_millisecond{{0, 1000}, {0, 1000}};
  setitimer(ITIMER_REAL, &each_millisecond, nullptr);
  connection.close();
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
  sigaction(SIGALRM, &usual, nullptr);
}

class UserLauncher {
 public:
  explicit UserLauncher(const protocol::launcher::Start& settings) : settings_(settings) {}

  void take(int connection) {
    Channel client(duplicate(connection));
    try {
      server_for(socket_option<ucred>(client.fd(), SO_PEERCRED).uid).take(client.fd());
    } catch (const Error& error) {
      client.send_failure(error);  // Nothing else has been sent, so this cannot block.
    }
  }

 private:
  std::optional<protocol::launcher::Ceilings> ceilings_of(uid_t uid) const {
    if (settings_.users.contains(uid)) return settings_.users.at(uid);
    const std::string path = format("{}/{}", protocol::launcher::kAdmittedUsers, uid);
    const auto text = settings_.users.empty() ? read_if_present(AT_FDCWD, path) : std::nullopt;
    if (!text || uid == 0) return std::nullopt;
    return protocol::launcher::Ceilings::from(parse_json(*text, path));
  }

  UserServer& server_for(uid_t uid) {
    const std::optional<protocol::launcher::Ceilings> ceilings = ceilings_of(uid);
    if (const auto known = servers_.find(uid);
        known != servers_.end() &&
        (known->second.has_ended() || known->second.ceilings() != ceilings))
      servers_.erase(known);
    if (!ceilings)
      throw Error(ErrorKind::kForbidden, format("the launcher does not admit user {}", uid),
                  kSetupCure);
    return servers_.try_emplace(uid, uid, *ceilings, settings_).first->second;
  }

  const protocol::launcher::Start& settings_;
  std::map<uid_t, UserServer> servers_;
};

}  // namespace

void serve_users(protocol::launcher::Start settings) {
  umask(077);
  check(chdir("/"), "leave the working directory");
  settings.state = prepare_state(settings.state);
  const Fd signals = receive_signals({SIGTERM, SIGINT, SIGHUP});
  const int listener = settings.listener.get();
  set_nonblocking(listener);
  UserLauncher launcher(settings);
  print(settings.announcement);
  if (!settings.notice.empty()) tell(settings.notice);
  for (;;) {
    std::array<pollfd, 2> ready = {{{signals.get(), POLLIN, 0}, {listener, POLLIN, 0}}};
    check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait");
    if (ready[0].revents) break;
    if (Fd connection{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)}) {
      launcher.take(connection.get());
      close_without_lingering(std::move(connection));
    }
  }
  if (!settings.is_activated) unlink(settings.socket.c_str());
}

}  // namespace stockade::launcher

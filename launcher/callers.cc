#include "launcher/callers.h"

#include <sys/socket.h>
#include <unistd.h>
#include "base/clock.h"
#include "base/digest.h"
#include "base/path.h"
#include "base/plain.h"
#include "launcher/ids.h"
#include "protocol/service.h"

namespace stockade::launcher {
namespace {

template <typename Option>
Option option_of(int socket, int name) {
  Option option{};
  socklen_t size = sizeof option;
  check(getsockopt(socket, SOL_SOCKET, name, &option, &size), "identify a peer");
  return option;
}

}  // namespace

const protocol::CallerTable& Callers::caller_table() {
  const Fd file = open_if_present(AT_FDCWD, join_path(service_spec_.home.config, "config.toml"),
                                  O_RDONLY | O_NOCTTY);
  using Status = struct stat;
  const Status status = file ? status_of(file.get()) : Status{};
  const std::pair version(status.st_ino, nanoseconds_of(status.st_ctim));
  if (version == version_) return caller_table_;
  const bool is_root = geteuid() == 0;
  auto [process, reader] = worker_.start([&] { give_up_privilege(if_root(kReaderId)); },
                                         {"HOME=" + environment_variable("HOME")});
  reader.send(protocol::kRoster, {{"charter", to_plain(service_spec_)}, {"is_root", is_root}},
              file ? std::vector{file.get()} : std::vector<int>());
  caller_table_ =
      from_plain<protocol::CallerTable>(reader.expect(protocol::kRoster).body["roster"]);
  version_ = version;
  return caller_table_;
}

const protocol::CallerRights& Callers::named(const std::string& name) {
  if (!caller_table().seats.contains(name)) throw protocol::no_such_caller(name);
  return caller_table_.seats.at(name);
}

const protocol::CallerRights& Callers::with_token(const std::string& token) {
  const std::optional<std::string> name = read_if_present(
      AT_FDCWD, format("{}/tokens/{}", service_spec_.home.state, sha256_hex(token)));
  if (!name)
    throw protocol::unknown_caller(token.empty()
                                       ? "there is no token; send it as Authorization: Bearer"
                                       : "the token is not known");
  return named(*name);
}

const protocol::CallerRights& Callers::at_end_of(int connection) {
  const uid_t uid = option_of<ucred>(connection, SO_PEERCRED).uid;
  if (uid == geteuid()) return named(policies::kOperatorName);
  for (const auto& [name, caller_rights] : caller_table().seats) {
    if (caller_rights.peer == uid) return caller_rights;
  }
  throw protocol::unknown_caller(format("no caller has the user {}", uid));
}

// The kernel makes the accepted socket in the namespace of the one that connects.
void refuse_tasks(int connection, int own_socket) {
  if (option_of<uint64_t>(connection, SO_NETNS_COOKIE) !=
      option_of<uint64_t>(own_socket, SO_NETNS_COOKIE))
    throw protocol::Rejection(
        403, "the socket is not for a task, or anything else in another network namespace",
        "call from the host");
}

}  // namespace stockade::launcher

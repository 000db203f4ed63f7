#include "client/service/callers.h"

#include <sys/socket.h>
#include <unistd.h>
#include "client/service/protocol.h"
#include "common/clock.h"
#include "common/digest.h"
#include "common/links.h"
#include "common/path.h"

namespace stockade::service {
namespace {

constexpr const char* kNobody = "65534";

template <typename Option>
Option option_of(int socket, int name) {
  Option option{};
  socklen_t size = sizeof option;
  check(getsockopt(socket, SOL_SOCKET, name, &option, &size), "identify a peer");
  return option;
}

Rejection unknown(const std::string& reason) {
  return {401, reason, "ask the operator, who has stockade token"};
}

}  // namespace

const Config& Callers::config() {
  struct stat file{};
  stat(join_path(own_.home.config, "config.toml").c_str(), &file);
  const std::pair version(file.st_ino, nanoseconds_of(file.st_ctim));
  if (version == version_) return config_;
  config_ = Config::load(own_.home.config);
  users_.clear();
  for (const auto& [name, allowance] : config_.callers) {
    if (allowance.user.empty()) continue;
    Caller user = Caller::named(allowance.user);
    for (const auto& [rival, other] : users_) {
      if (other.uid == user.uid)
        throw Error(format("{}: the callers {} and {} have one user", config_.path, rival, name),
                    "give each its own");
    }
    users_[name] = std::move(user);
  }
  version_ = version;
  return config_;
}

Principal Callers::named(const std::string& name) {
  if (name == kOperatorName) return {Allowance::of_operator(), own_};
  if (!config().callers.contains(name))
    throw unknown(format("there is no caller {} any more", name));
  Principal principal{
      config_.callers.at(name),
      {users_.contains(name) ? users_.at(name) : Caller::named(kNobody), own_.home, own_.caller}};
  if (geteuid() != 0)
    principal.context.caller = {
        .uid = own_.caller.uid, .gid = own_.caller.gid, .home = "/home/user", .directory = "/"};
  for (auto* roots : {&principal.allowance.reach.readable, &principal.allowance.reach.writable}) {
    // No link is followed: one that the caller could replace would let it choose its own paths.
    std::erase_if(*roots, [](const std::string& root) { return real_path(root) != root; });
  }
  return principal;
}

Principal Callers::with_token(const std::string& token) {
  const std::optional<std::string> name =
      read_if_present(AT_FDCWD, format("{}/tokens/{}", own_.home.state, sha256_hex(token)));
  if (!name)
    throw unknown(token.empty() ? "there is no token; send it as Authorization: Bearer"
                                : "the token is not known");
  return named(*name);
}

Principal Callers::at_end_of(int connection) {
  const uid_t uid = option_of<ucred>(connection, SO_PEERCRED).uid;
  if (uid == geteuid()) return named(kOperatorName);
  config();
  for (const auto& [name, user] : users_) {
    if (user.uid == uid) return named(name);
  }
  throw unknown(format("no caller has the user {}", uid));
}

// The kernel makes the accepted socket in the namespace of the one that connects.
void refuse_tasks(int connection, int own_socket) {
  if (option_of<uint64_t>(connection, SO_NETNS_COOKIE) !=
      option_of<uint64_t>(own_socket, SO_NETNS_COOKIE))
    throw Rejection(403,
                    "the socket is not for a task, or anything else in another network namespace",
                    "call from the host");
}

}  // namespace stockade::service

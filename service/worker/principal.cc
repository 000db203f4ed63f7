#include "service/worker/principal.h"

#include "base/os/links.h"
#include "base/path.h"
#include "engine/run/launch.h"
#include "engine/run/network_setup.h"
#include "protocol/service.h"

namespace stockade::service {
namespace {

constexpr const char* kNobody = "65534";
// Without a setting, no caller takes all of the queue.
constexpr uint64_t kUsualShare = 1000;

// A service that is not root opens every caller's files as itself.
Caller user_of(const std::string& user, const Charter& charter, bool is_root) {
  if (is_root) return Caller::named(user.empty() ? kNobody : user);
  return {.uid = charter.own.uid, .gid = charter.own.gid, .home = "/home/user", .directory = "/"};
}

Seat seat_of(const Allowance& allowance, const Config& config, Caller user) {
  // Nor does a caller take all of the running tasks, which it could keep idle.
  const uint64_t half = std::max<uint64_t>(1, config.service.concurrency / 2);
  return {
      .name = allowance.name,
      .user = std::move(user),
      .peer =
          allowance.user.empty() ? std::nullopt : std::optional(Caller::named(allowance.user).uid),
      .reach = allowance.reach,
      .sees_all = allowance.sees_all(),
      .approves = allowance.scopes.contains("approve"),
      .most_running = allowance.concurrency.value_or(
          allowance.is_operator() ? config.service.concurrency : half),
      .most_waiting = allowance.queue.value_or(allowance.is_operator() ? UINT64_MAX : kUsualShare),
      .for_calls = sources_of_wiring(config),
      .for_tasks = sources_of_secrets(config, allowance)};
}

}  // namespace

Principal Principal::of(const Job& job) {
  const Charter& charter = job.charter;
  if (job.caller == kOperatorName) return {Allowance::of_operator(), {charter.own, charter.home}};
  const Config config = Config::load(charter.home.config);
  if (!config.callers.contains(job.caller)) throw no_such_caller(job.caller);
  Principal principal{config.callers.at(job.caller), {job.user, charter.home, charter.own}};
  for (auto* roots : {&principal.allowance.reach.readable, &principal.allowance.reach.writable}) {
    // No link is followed: one that the caller could replace would let it choose its own paths.
    std::erase_if(*roots, [](const std::string& root) { return real_path(root) != root; });
  }
  return principal;
}

Roster roster_of(const Config& config, const Charter& charter, bool is_root) {
  Roster roster{
      .seats = {{kOperatorName, seat_of(Allowance::of_operator(), config, charter.own)}},
      .stranger = {.user = user_of("", charter, is_root), .for_tasks = sources_of_wiring(config)},
      .most_running = config.service.concurrency,
      .most_waiting = config.service.queue,
      .cgroup_parent = config.cgroup_parent,
      .retention = config.retention};
  for (const auto& [name, allowance] : config.callers) {
    Seat seat = seat_of(allowance, config, user_of(allowance.user, charter, is_root));
    seat.for_tasks.files.push_back(join_path(charter.home.state, kServiceEndpoints));
    for (const auto& [rival, other] : roster.seats) {
      if (seat.peer && other.peer == seat.peer)
        throw Error(format("{}: the callers {} and {} have one user", config.path, rival, name),
                    "give each its own");
    }
    roster.seats[name] = std::move(seat);
  }
  return roster;
}

}  // namespace stockade::service

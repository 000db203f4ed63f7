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
Caller user_of(const std::string& user, const protocol::ServiceSpec& service_spec, bool is_root) {
  if (is_root) return Caller::named(user.empty() ? kNobody : user);
  return {.uid = service_spec.own.uid,
          .gid = service_spec.own.gid,
          .home = "/home/user",
          .directory = "/"};
}

protocol::CallerRights seat_of(const policies::Allowance& allowance, const policies::Config& config,
                               Caller user) {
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
      .for_calls = engine::sources_of_wiring(config),
      .for_tasks = engine::sources_of_secrets(config, allowance)};
}

}  // namespace

Principal Principal::of(const protocol::Job& job) {
  const protocol::ServiceSpec& service_spec = job.service_spec;
  if (job.caller == policies::kOperatorName)
    return {policies::Allowance::of_operator(), {service_spec.own, service_spec.home}};
  const policies::Config config = policies::Config::load(service_spec.home.config);
  if (!config.callers.contains(job.caller)) throw protocol::no_such_caller(job.caller);
  Principal principal{config.callers.at(job.caller),
                      {job.user, service_spec.home, service_spec.own}};
  for (auto* roots : {&principal.allowance.reach.readable, &principal.allowance.reach.writable}) {
    // No link is followed: one that the caller could replace would let it choose its own paths.
    std::erase_if(*roots, [](const std::string& root) { return real_path(root) != root; });
  }
  return principal;
}

protocol::CallerTable roster_of(const policies::Config& config,
                                const protocol::ServiceSpec& service_spec, bool is_root) {
  protocol::CallerTable caller_table{
      .seats = {{policies::kOperatorName,
                 seat_of(policies::Allowance::of_operator(), config, service_spec.own)}},
      .stranger = {.user = user_of("", service_spec, is_root),
                   .for_tasks = engine::sources_of_wiring(config)},
      .most_running = config.service.concurrency,
      .most_waiting = config.service.queue,
      .cgroup_parent = config.cgroup_parent,
      .retention = config.retention};
  for (const auto& [name, allowance] : config.callers) {
    protocol::CallerRights caller_rights =
        seat_of(allowance, config, user_of(allowance.user, service_spec, is_root));
    caller_rights.for_tasks.files.push_back(
        join_path(service_spec.home.state, engine::kServiceEndpoints));
    for (const auto& [rival, other] : caller_table.seats) {
      if (caller_rights.peer && other.peer == caller_rights.peer)
        throw Error(format("{}: the callers {} and {} have one user", config.path, rival, name),
                    "give each its own");
    }
    caller_table.seats[name] = std::move(caller_rights);
  }
  return caller_table;
}

}  // namespace stockade::service

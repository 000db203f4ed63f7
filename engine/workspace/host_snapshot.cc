#include "engine/workspace/host_snapshot.h"

#include <sys/socket.h>

#include "engine/run/launch.h"

namespace stockade::engine {
namespace {

// The task itself may be live, and have the ports.
policies::Policy without_side_effects(policies::Policy policy) {
  policy.setup = {};
  policy.network.publish.clear();
  policy.limits.disk.reset();
  return policy;
}

}  // namespace

HostSnapshot::HostSnapshot(const Context& context, const RunPlan& plan)
    : link_(start_task(context, {without_side_effects(plan.policy),
                                 {.command = {"true"},
                                  .workspace_is_named = true,
                                  .is_trial = true,
                                  .image = plan.request.image,
                                  .pauses = true}})),
      record_(context.store().open_task(await_pause(link_).id).value()) {}

HostSnapshot::~HostSnapshot() {
  shutdown(link_.channel.fd(), SHUT_RDWR);
  link_.wait_until_gone();
}

RunPlan plan_idle_fork(const Context& context, const store::TaskRecord& record) {
  RunPlan plan = plan_task(context, {.origin = protocol::Origin::kFork,
                                     .origin_task = record.id(),
                                     .command = {"sh", "-c", "exit 0"},
                                     .quiet = true});
  plan.policy.network.publish.clear();
  plan.request.is_trial = true;
  return plan;
}

protocol::reply::Paused await_pause(protocol::SupervisorLink& link) {
  std::optional<Message> message = link.channel.receive();
  while (protocol::is<protocol::reply::Progress>(message)) message = link.channel.receive();
  if (protocol::is<protocol::reply::Paused>(message))
    return protocol::decode<protocol::reply::Paused>(*message);
  const store::Result result = result_in(message);
  throw Error(result.reason, result.cure);
}

}  // namespace stockade::engine

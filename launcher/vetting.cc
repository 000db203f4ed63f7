#include "launcher/vetting.h"

#include "base/digest.h"
#include "base/path.h"
#include "launcher/caller_view.h"
#include "protocol/launch_spec.h"
#include "store/empty_workspace.h"

namespace stockade::service {
namespace {

// Hosts and budgets are not here: any process can use the network and the processors.
void check_orders(const Orders& orders, const Seat& seat) {
  for (const PathGrant& volume : orders.files.volumes) {
    if (!volume.path.starts_with(seat.name + ".") || volume.path != base_name(volume.path))
      throw not_for_a_worker("the volume " + volume.path);
  }
  bool publishes = !orders.egress.published.empty();
  for (const auto& [hosts, egress] : orders.egress_of_checks)
    publishes |= !egress.published.empty();
  if (publishes) throw not_for_a_worker("a port of the host");
}

}  // namespace

RunRequest vetted(const RunRequest& asked, const Job& job, const Seat& seat, const Roster& roster,
                  const std::string& image_folder) {
  const Orders orders = Orders::read(asked.orders);
  check_orders(orders, seat);
  const bool needs_folder =
      orders.files.mode != WorkspaceMode::kNone && !orders.files.image_folder.empty();
  if ((asked.image && (!from_hex(asked.image->digest) || asked.image->folder != image_folder)) ||
      needs_folder != (asked.image && !image_folder.empty()))
    throw not_for_a_worker("that image");
  if (!asked.harness.is_null() && asked.harness["replays"].flag())
    throw not_for_a_worker("a replay");
  Reach reach = seat.reach;
  if (is_empty_workspace(orders.files.workspace.path))
    reach.readable.push_back(orders.files.workspace.path);
  return {.orders = asked.orders,
          .policy = asked.policy,
          .whole_policy = asked.whole_policy,
          .policy_digest = asked.policy_digest,
          .found = asked.found,
          .wiring = asked.wiring,
          .command = asked.command,
          .workspace_is_named = asked.workspace_is_named,
          .caller = seat.user,
          .home = job.charter.home,
          .cgroup_parent = roster.cgroup_parent,
          .retention = roster.retention,
          .detached = true,
          .labels = asked.labels,
          .checks = asked.checks,
          .origin = asked.origin_id.empty() ? Origin::kNew : Origin::kFork,
          .origin_id = asked.origin_id,
          .harness = asked.harness,
          .image = asked.image,
          .id = job.task,
          .reach = reach,
          .is_disposable = asked.is_disposable};
}

}  // namespace stockade::service

#include "launcher/vetting.h"

#include "base/digest.h"
#include "base/path.h"
#include "launcher/caller_view.h"
#include "protocol/launch_spec.h"
#include "store/empty_workspace.h"

namespace stockade::launcher {
namespace {

// Hosts and budgets are not here: any process can use the network and the processors.
void check_orders(const protocol::LaunchSpec& spec, const protocol::CallerRights& caller_rights) {
  for (const policies::PathGrant& volume : spec.files.volumes) {
    if (!volume.path.starts_with(caller_rights.name + ".") || volume.path != base_name(volume.path))
      throw not_for_a_worker("the volume " + volume.path);
  }
  bool publishes = !spec.egress.published.empty();
  for (const auto& [hosts, egress] : spec.egress_of_checks) publishes |= !egress.published.empty();
  if (publishes) throw not_for_a_worker("a port of the host");
}

}  // namespace

protocol::RunRequest vetted(const protocol::RunRequest& asked, const protocol::Job& job,
                            const protocol::CallerRights& caller_rights,
                            const protocol::CallerTable& caller_table,
                            const std::string& image_folder) {
  const protocol::LaunchSpec spec = protocol::LaunchSpec::read(asked.spec);
  check_orders(spec, caller_rights);
  const bool needs_folder =
      spec.files.mode != policies::WorkspaceMode::kNone && !spec.files.image_folder.empty();
  if ((asked.image && (!from_hex(asked.image->digest) || asked.image->folder != image_folder)) ||
      needs_folder != (asked.image && !image_folder.empty()))
    throw not_for_a_worker("that image");
  if (!asked.harness.is_null() && asked.harness["replays"].flag())
    throw not_for_a_worker("a replay");
  policies::AllowedPaths reach = caller_rights.reach;
  if (store::is_empty_workspace(spec.files.workspace.path))
    reach.readable.push_back(spec.files.workspace.path);
  return {.spec = asked.spec,
          .policy = asked.policy,
          .whole_policy = asked.whole_policy,
          .policy_digest = asked.policy_digest,
          .found = asked.found,
          .wiring = asked.wiring,
          .command = asked.command,
          .workspace_is_named = asked.workspace_is_named,
          .caller = caller_rights.user,
          .home = job.service_spec.home,
          .cgroup_parent = caller_table.cgroup_parent,
          .retention = caller_table.retention,
          .detached = true,
          .labels = asked.labels,
          .checks = asked.checks,
          .origin = asked.origin_id.empty() ? protocol::Origin::kNew : protocol::Origin::kFork,
          .origin_id = asked.origin_id,
          .harness = asked.harness,
          .image = asked.image,
          .id = job.task,
          .reach = reach,
          .is_disposable = asked.is_disposable};
}

}  // namespace stockade::launcher

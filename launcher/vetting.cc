#include "launcher/vetting.h"

#include <algorithm>

#include "base/digest.h"
#include "base/path.h"
#include "base/plain.h"
#include "launcher/caller_view.h"
#include "protocol/launch_spec.h"
#include "store/empty_workspace.h"
#include "store/queue_store.h"

namespace stockade::launcher {
namespace {

bool is_file_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

bool holds_nul(const Value& value) {
  if (value.is<std::string>()) return value.text().find('\0') != std::string::npos;
  if (value.is<Value::Array>()) return std::ranges::any_of(value.items(), holds_nul);
  return value.is<Object>() && std::ranges::any_of(value.members(), [](const auto& member) {
           const auto& [name, inner] = member;
           return holds_nul(name) || holds_nul(inner);
         });
}

// Only the text of a file may hold a NUL. In a path, it would hide ".." from a check.
void check_paths(const protocol::RunRequest& asked) {
  policies::FilePolicy files = asked.spec.files;
  for (auto* texts : {&files.create, &files.substitutes, &files.seeds, &files.tokens}) {
    for (auto& [path, text] : *texts) text.clear();
  }
  Value::Array paths = {to_plain(files), to_plain(asked.caller), to_plain(asked.home),
                        to_plain(asked.image), asked.spec.process.cwd};
  if (asked.harness)
    paths.insert(paths.end(),
                 {to_plain(asked.harness->parts), asked.harness->acceptance["restore"]});
  if (holds_nul(paths)) throw Error("a path holds a NUL", "take it out", EINVAL);
}

void check_image(const protocol::RunRequest& asked, const std::string& image_folder) {
  const protocol::LaunchSpec& spec = asked.spec;
  // The image's working folder must be the one that the monitor itself gave this caller.
  const bool needs_folder =
      spec.files.mode != policies::WorkspaceMode::kNone && !spec.files.image_folder.empty();
  if ((asked.image && (!from_hex(asked.image->digest) || asked.image->folder != image_folder)) ||
      needs_folder != (asked.image && !image_folder.empty()))
    throw not_for_this_caller("that image");
}

// Hosts and budgets are not checked, since the worker could use the network and the processors by
// itself. Paths are checked by the supervisor, against RunRequest::reach, once it has opened them.
void check_spec(const protocol::LaunchSpec& spec, const protocol::CallerRights& caller) {
  for (const policies::PathGrant& volume : spec.files.volumes) {
    if (!volume.path.starts_with(caller.name + ".") || !is_file_name(volume.path))
      throw not_for_this_caller("the volume " + volume.path);
  }
  bool publishes = !spec.egress.published.empty();
  for (const auto& [hosts, egress] : spec.egress_of_checks) publishes |= !egress.published.empty();
  if (publishes) throw not_for_this_caller("a port of the host");
}

}  // namespace

protocol::RunRequest vetted(const protocol::RunRequest& asked, const protocol::Job& job,
                            const protocol::CallerRights& caller,
                            const protocol::CallerTable& caller_table,
                            const std::string& image_folder) {
  const protocol::LaunchSpec& spec = asked.spec;
  check_spec(spec, caller);
  check_paths(asked);
  check_image(asked, image_folder);
  if (spec.container) throw not_for_this_caller("a build or a group");
  if (asked.harness && asked.harness->replays) throw not_for_this_caller("a replay");
  policies::AllowedPaths allowed_paths = caller.allowed_paths;
  if (store::is_empty_workspace(spec.files.workspace.path))
    allowed_paths.readable.push_back(spec.files.workspace.path);
  return {.spec = asked.spec,
          .policy_record = asked.policy_record,
          .command = asked.command,
          .workspace_is_named = asked.workspace_is_named,
          .caller = caller.user,
          .home = job.service.home,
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
          .allowed_paths = allowed_paths,
          .is_disposable = asked.is_disposable,
          .origin_turn = asked.origin_turn,
          .pauses = asked.pauses};
}

protocol::RunRequest vetted(protocol::RunRequest asked, const UserSession& session,
                            const std::string& image_folder) {
  check_paths(asked);
  check_image(asked, image_folder);
  for (const policies::PathGrant& volume : asked.spec.files.volumes) {
    if (!is_file_name(volume.path)) throw not_for_this_caller("the volume " + volume.path);
  }
  if (!asked.name.empty() && !is_file_name(asked.name)) throw not_for_this_caller("that name");
  const auto is_id_or_empty = [](const std::string& id) {
    return id.empty() || store::QueueStore::is_id(id);
  };
  if (!is_id_or_empty(asked.id) || !is_id_or_empty(asked.origin_id) ||
      asked.origin > protocol::Origin::kResume ||
      (asked.origin != protocol::Origin::kNew && asked.origin_id.empty()))
    throw not_for_this_caller("that id");
  asked.caller.uid = session.user.uid;
  asked.caller.gid = session.user.gid;
  asked.caller.groups = session.user.groups;
  asked.home.state = session.state;
  asked.cgroup_parent = session.cgroup_parent;
  asked.admitted = session.admitted;
  return asked;
}

}  // namespace stockade::launcher

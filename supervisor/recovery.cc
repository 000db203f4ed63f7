#include "supervisor/recovery.h"

#include "base/directories.h"
#include "base/os/links.h"
#include "protocol/control_socket.h"
#include "sandbox/cgroup/cgroup.h"
#include "sandbox/identity.h"
#include "store/files/task_stacks.h"
#include "store/leftover_cgroups.h"
#include "store/migration.h"
#include "store/needless_holds.h"
#include "store/store.h"
#include "supervisor/audit/private_file_watch.h"
#include "supervisor/checks.h"
#include "supervisor/files/disk.h"
#include "supervisor/files/hidden.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {
namespace {

void close_record(const store::Store& store, const store::TaskRecord& record) {
  remove_tree(record.fd(), protocol::kControlSocket);
  remove_tree(record.fd(), kCheckDirectory);
  TaskState state(record);
  std::string trouble;
  try {
    Disk::recover(record.fd());
  } catch (const Error& error) {
    trouble = error.what();
  }
  if (state.is_sealed()) return;
  // Nobody can say what it opened last.
  if (const Fd layers = descend(record.fd(), store::kFilesDirectory))
    PrivateFileWatch::forget_mark(layers.get());
  state.note("recovered", {{"torn_bytes", state.torn_bytes()}, {"trouble", trouble}});
  state.end_as_lost();
  state.close(store.path(), false);
  store::tidy_stacks(record);
}

// The task's processes were killed with its supervisor, so a cgroup that remains is no reason to
// leave the record open. Later commands try it again, without waiting.
void remove_cgroups(const store::Store& store, const store::Claim& claim) {
  std::vector<std::string> directories = claim.recorded_cgroups();
  std::erase_if(directories,
                [&](const std::string& path) { return !sandbox::is_cgroup_of(path, claim.id()); });
  const std::vector<Error> failures = sandbox::remove_abandoned_cgroups(directories);
  if (failures.empty()) return;
  store::note_leftover_cgroups(store, directories);
  throw Error(format("{}; it will be removed once it is empty", failures.front().what()));
}

// Returns what the task's patterns hide now, which may be more than when it ran, and
// Stockade's own directories.
HiddenPaths hidden_on_host(const store::Definition& definition) {
  HiddenPaths hidden;
  if (definition.roots.empty() || definition.has_image_folder()) return hidden;
  const Value& files = definition.policy["files"];
  const AsCaller as_caller(definition.caller);
  for (const char* key : {"hide", "hide_at_start"}) {
    if (files.is_null() || files[key].is_null()) continue;
    for (const std::string& pattern : files[key].texts())
      hidden.merge(expand_hidden(pattern, definition.workspace_source, definition.caller,
                                 store::HostTree()));
  }
  const Home usual = Home::under(definition.caller.home);
  for (const std::string& path : {real_path(usual.state), real_path(usual.config)}) {
    if (!path.empty()) hidden[path] = Hide::kWhole;
  }
  return hidden;
}

}  // namespace

std::vector<std::string> recover_abandoned_tasks(const std::string& state) {
  std::vector<std::string> failures;
  const store::Store store(state);
  if (!sandbox::IdLease::is_possible()) sandbox::enter_own_user_namespace();
  sandbox::enter_private_mounts();
  // One task's leftovers that will not go must not keep the others'.
  for (store::Claim& claim : store::Store::abandoned_claims(state)) {
    const std::string id = claim.id();
    try {
      remove_cgroups(store, claim);
    } catch (const Error& error) {
      failures.emplace_back(error.at("cleaning up after task " + id).what());
    }
    try {
      const std::optional<store::TaskRecord> record = store.open_task(id);
      if (record && record->is_whole()) {
        close_record(store, *record);
      } else {
        store.remove_task(id);
      }
    } catch (const Error& error) {
      failures.emplace_back(error.at("closing the record of task " + id).what());
    }
    store.release(std::move(claim));
  }
  try {
    store::release_needless_holds(store);
  } catch (const Error& error) {
    failures.emplace_back(error.at("removing unused layers").what());
  }
  return failures;
}

void migrate_held_task(const store::TaskRecord& record) {
  if (store::awaits_migration(record)) store::migrate(record, hidden_on_host(record.definition()));
}

void migrate_stored_task(const std::string& state, const std::string& id) {
  const store::Store store(state);
  const std::optional<store::TaskRecord> record = store.open_task(id);
  if (!record) throw Error(ErrorKind::kNotFound, format("task {} was removed", id));
  if (store.is_claimed(id)) return;
  lock_or_give_up(record->fd(), LOCK_SH, "another command that uses task " + id, {});
  if (store.is_claimed(id)) return;
  if (!sandbox::IdLease::is_possible()) sandbox::enter_own_user_namespace();
  migrate_held_task(*record);
}

}  // namespace stockade::supervisor

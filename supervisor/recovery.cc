#include "supervisor/recovery.h"

#include "sandbox/cgroup/cgroup.h"
#include "sandbox/identity.h"
#include "store/leftover_cgroups.h"
#include "store/recorder.h"
#include "store/store.h"
#include "supervisor/audit/privacy.h"
#include "supervisor/checks.h"
#include "supervisor/files/disk.h"

namespace stockade {
namespace {

void close_record(const Store& store, const TaskRecord& record) {
  remove_tree(record.fd(), kControlSocket);
  remove_tree(record.fd(), kCheckDirectory);
  Recorder recorder(record);
  std::string trouble;
  try {
    Disk::recover(record.fd());
  } catch (const Error& error) {
    trouble = error.what();
  }
  if (recorder.is_sealed()) return;
  // Nobody can say what it opened last.
  if (const Fd layers = descend(record.fd(), kFilesDirectory)) Privacy::forget_mark(layers.get());
  recorder.note("recovered", {{"torn_bytes", recorder.torn_bytes()}, {"trouble", trouble}});
  if (!has_ended(recorder.result().status)) {
    Result result = recorder.result();
    result.status = Status::kLost;
    result.reason = "the supervisor died, or the host went down";
    recorder.move_to(result);
  }
  recorder.close(store.path(), false);
}

// The task's processes were killed with its supervisor, so a cgroup that remains is no reason to
// leave the record open. Later commands try it again, without waiting.
void remove_cgroups(const Store& store, const Claim& claim) {
  std::vector<std::string> directories = claim.recorded_cgroups();
  std::erase_if(directories,
                [&](const std::string& path) { return !is_cgroup_of(path, claim.id()); });
  const std::vector<Error> failures = remove_abandoned_cgroups(directories);
  if (failures.empty()) return;
  note_leftover_cgroups(store, directories);
  throw Error(format("{}; it will be removed once it is empty", failures.front().what()));
}

}  // namespace

std::vector<std::string> recover_abandoned_tasks(const std::string& state) {
  std::vector<std::string> failures;
  const Store store(state);
  if (!IdLease::is_possible()) enter_own_user_namespace();
  enter_private_mounts();
  // One task's leftovers that will not go must not keep the others'.
  for (Claim& claim : Store::abandoned_claims(state)) {
    const std::string id = claim.id();
    try {
      remove_cgroups(store, claim);
    } catch (const Error& error) {
      failures.emplace_back(error.at("cleaning up after task " + id).what());
    }
    try {
      const std::optional<TaskRecord> record = store.open_task(id);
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
  return failures;
}

}  // namespace stockade

#include "engine/broker.h"

#include <unistd.h>

#include "base/error.h"
#include "base/os/host_program.h"
#include "base/os/user_namespace.h"
#include "engine/tasks/task_files.h"
#include "store/files/image_folder.h"
#include "store/journal/signing.h"
#include "store/leftover_cgroups.h"

namespace stockade::engine {

const Broker& Broker::direct() {
  static const Broker broker;
  return broker;
}

protocol::SupervisorLink Broker::start_task(protocol::RunRequest request,
                                            const std::vector<int>& files) const {
  return protocol::SupervisorLink::run(std::move(request), files);
}

Fd Broker::connect(const store::TaskRecord& record, const WaitNotice& notice) const {
  return protocol::connect_for_control(record.fd(), notice);
}

std::optional<protocol::FrozenTask> Broker::freeze(const store::TaskRecord& record,
                                                   const WaitNotice& notice) const {
  return protocol::freeze_task(record.fd(), notice);
}

std::vector<std::string> Broker::sweep(const std::string& state, const WaitNotice& notice) const {
  if (!store::needs_sweep(state)) return {};
  return protocol::run_sweep(state, notice);
}

void Broker::restore_claim(const store::Store& store, const store::TaskRecord& record) const {
  store.claim(record.id());
}

void Broker::migrate(const store::TaskRecord& record, const WaitNotice& notice) const {
  protocol::run_migration(record.state(), record.id(), notice);
}

std::optional<store::Removed> Broker::remove_ended_task(const store::Store& store,
                                                        const store::TaskRecord& record,
                                                        bool gives_up_apply) const {
  return store::remove_ended_task(store, record, gives_up_apply);
}

Broker::PausedTask Broker::await_pause(protocol::SupervisorLink& link) const {
  const auto paused = std::make_shared<protocol::reply::Paused>(protocol::await_pause(link));
  return {paused->id, paused->layers.take(),
          [paused](const std::vector<store::TaskWrite>& writes, int bytes) {
            store::write_in_task(paused->roots.get(), {.uid = paused->uid, .gid = paused->gid},
                                 writes, bytes);
          }};
}

std::unique_ptr<protocol::Snapshot> Broker::take_snapshot(protocol::RunRequest request,
                                                          int secrets) const {
  return std::make_unique<protocol::Snapshot>(std::move(request), std::vector{secrets});
}

void Broker::write_in_task(const store::TaskRecord& record,
                           const std::vector<store::TaskWrite>& writes, int bytes) const {
  const store::Definition definition = record.definition();
  Fd socket = connect(record, {});
  if (!socket) throw Error(ErrorKind::kConflict, "the task has ended");
  Channel supervisor(std::move(socket));
  const LiveRoot inside = enter_task(supervisor, definition.workspace_target, true);
  store::write_in_task(borrow(store::open_roots(inside.view, definition)), inside.user, writes,
                       bytes);
}

void Broker::set_synced_base(const store::TaskRecord& record,
                             const store::TaskRecord& snapshot) const {
  store::set_synced_base(record, snapshot);
}

void Broker::unlock_task_files() const {
  static bool is_done = geteuid() == 0;
  for (int tries = 0; !is_done && tries < 100; ++tries) {
    try {
      unshare_user_namespace();
      is_done = true;
    } catch (const Error& error) {
      // EINVAL means that a joined thread has not quite gone. After any other failure, carry on:
      // most files can still be read.
      is_done = error.code() != EINVAL;
      usleep(1000);
    }
  }
}

void Broker::record_merge(const store::Store& store, const store::TaskRecord& record,
                          const store::MergeEvent& event) const {
  record.record_after_seal(store::SigningKey(store.path()), event.type,
                           event.fields(record.definition().caller.uid));
}

std::string Broker::public_key(const std::string& state) const {
  return store::SigningKey(state).public_key();
}

std::string Broker::keep_image_folder(const store::Store& store, const std::string& digest,
                                      const std::string& folder, const Caller& owner,
                                      const std::function<void(int directory)>& fill) const {
  return store::keep_image_folder(store, digest, folder, owner, fill);
}

std::string Broker::run_for_secret(const std::string& command, const std::string& directory,
                                   const Caller& user) const {
  return stockade::run_for_secret(command, directory, user);
}

}  // namespace stockade::engine

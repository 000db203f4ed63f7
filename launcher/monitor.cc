#include "launcher/monitor.h"

#include <utility>

#include "base/console.h"
#include "base/os/tree.h"
#include "base/plain.h"
#include "protocol/control_socket.h"
#include "protocol/supervisor_link.h"
#include "store/files/image_folder.h"
#include "store/files/inside.h"
#include "store/files/task_writes.h"
#include "store/leftover_cgroups.h"
#include "store/merge_event.h"
#include "store/retention.h"

namespace stockade::launcher {

void Monitor::serve(Channel& client) {
  using namespace broker;
  while (std::optional<Message> message = client.receive()) {
    if (message->type == kFailedMessage) throw failure_in(*message);
    try {
      check_allowed(message->type);
      if (!answer_among<Open, ReadXattr, Replace, Remove, PublicKey, ImageFolder, Start,
                        PausedLayers, TakeSnapshot, ReleaseSnapshot, WriteInTask, SetSyncedBase,
                        Sweep, Migrate, Connect, Freeze, Fetch, Put, RecordMerge, RemoveTask>(
              *this, client, *message) &&
          !answer_own(client, *message))
        throw not_for_this_caller(message->type);
    } catch (...) {
      client.send_failure(current_error());
    }
  }
}

std::string Monitor::bytes_of(int file) {
  constexpr size_t kLargestFile = 1 << 30;
  return read_sent_file(file, kLargestFile);
}

store::TaskRecord Monitor::task_named(const std::string& id) {
  std::optional<store::TaskRecord> record = store_.open_task(id);
  if (!record || !view_.owns(id))
    throw Error(format("there is no task {}", id), "list the tasks", ENOENT);
  return std::move(*record);
}

Monitor::TaskRoot Monitor::enter_task(const std::string& id,
                                      const protocol::request::Enter& request) {
  Channel supervisor(protocol::connect_for_control(task_named(id).fd()));
  const protocol::reply::Entered entered = protocol::enter_task(supervisor, request);
  const Caller user{.uid = entered.uid, .gid = entered.gid};
  return {std::move(supervisor), store::View(entered.root.take(), user), user};
}

broker::Open::Reply Monitor::answer(const broker::Open& request) {
  const int directory = request.directory ? request.directory->get() : CallerView::kTop;
  return {view_.open(directory, request.path, request.flags)};
}

broker::ReadXattr::Reply Monitor::answer(const broker::ReadXattr& request) {
  view_.place_of(request.file.get(), "");  // Throws if the file is out of the caller's view.
  return {FileAccess::direct().read_xattr(request.file.get(), request.name)};
}

broker::Done Monitor::answer(const broker::Replace& request) {
  view_.replace(request.directory.get(), request.name, bytes_of(request.bytes.get()));
  return {};
}

broker::Done Monitor::answer(const broker::Remove& request) {
  view_.remove(request.directory.get(), request.name);
  return {};
}

broker::PublicKey::Reply Monitor::answer(const broker::PublicKey&) {
  return {store::SigningKey(store_.path()).public_key()};
}

broker::ImageFolder::Reply Monitor::answer(const broker::ImageFolder& request) {
  return {*image_folders_
               .insert(store::keep_image_folder(store_, request.digest, request.folder, user_))
               .first};
}

protocol::RunRequest Monitor::vet_with_folder(const protocol::RunRequest& asked) const {
  const bool is_known = asked.image && image_folders_.contains(asked.image->folder);
  return vet(asked, is_known ? asked.image->folder : "");
}

// The caller's files are copied, and its descriptors are not passed on: the supervisor could reopen
// one as root, or look beneath it.
broker::Start::Reply Monitor::answer(const broker::Start& request) {
  const protocol::RunRequest run = vet_with_folder(request.request);
  const std::vector<int> given = request.files.get();
  std::vector<Fd> files;
  const auto copy_next = [&](const char* name) {
    files.push_back(sealed_file(name, bytes_of(given.at(files.size()))));
  };
  copy_next("secrets");
  if (run.harness) copy_next("harness");
  if (run.harness && run.harness->replays) copy_next("conversation");
  if (run.origin == protocol::Origin::kFork) {
    const store::TaskRecord parent = task_named(run.origin_id);
    Fd frozen = view_.take_frozen(parent.id());
    files.push_back(frozen ? std::move(frozen) : parent.layers());
  }
  protocol::SupervisorLink link = protocol::SupervisorLink::run(run, borrow(files));
  // That reply has descriptors that are not for the caller.
  if (run.pauses) paused_ = protocol::await_pause(link);
  return {duplicate(link.channel.fd())};
}

broker::PausedLayers::Reply Monitor::answer(const broker::PausedLayers&) {
  if (!paused_) throw not_for_this_caller("a task that has not paused");
  return {paused_->id, view_.show_frozen(task_named(paused_->id), paused_->layers.get(),
                                         paused_->read_only.get())};
}

broker::TakeSnapshot::Reply Monitor::answer(const broker::TakeSnapshot& request) {
  if (snapshot_ || request.request.harness || !request.request.origin_id.empty())
    throw not_for_this_caller("a snapshot");
  const Fd secrets = sealed_file("secrets", bytes_of(request.secrets.get()));
  snapshot_.emplace(vet_with_folder(request.request), std::vector{secrets.get()});
  view_.add_task(snapshot_->id());
  return {snapshot_->id()};
}

broker::Done Monitor::answer(const broker::ReleaseSnapshot&) {
  snapshot_.reset();
  if (paused_) view_.take_frozen(paused_->id);
  paused_.reset();
  return {};
}

// The snapshot has what the caller's user may read, which is not for another user's task.
store::TaskRecord Monitor::task_to_sync(const std::string& id) {
  store::TaskRecord task = task_named(id);
  if (!snapshot_ ||
      task.definition().caller.uid != task_named(snapshot_->id()).definition().caller.uid)
    throw not_for_this_caller("another user's task");
  return task;
}

broker::Done Monitor::answer(const broker::WriteInTask& request) {
  const store::Definition definition = task_to_sync(request.id).definition();
  const auto writes = store::task_writes_from(bytes_of(request.writes.get()));
  // As with read_sent_file(), nothing is read beyond the size that the file claims.
  const struct stat status = status_of(request.bytes.get());
  uint64_t left = S_ISREG(status.st_mode) ? status.st_size : 0;
  for (const store::TaskWrite& write : writes) {
    if (write.size > left) throw not_for_this_caller("those bytes");
    left -= write.size;
  }
  if (paused_ && paused_->id == request.id) {
    store::write_in_task(paused_->roots.get(), {.uid = paused_->uid, .gid = paused_->gid}, writes,
                         request.bytes.get());
    return {};
  }
  const TaskRoot root = enter_task(request.id, {definition.workspace_target, true});
  store::write_in_task(borrow(store::open_roots(root.view, definition)), root.user, writes,
                       request.bytes.get());
  return {};
}

broker::Done Monitor::answer(const broker::SetSyncedBase& request) {
  const store::TaskRecord task = task_to_sync(request.id);
  store::set_synced_base(task, task_named(snapshot_->id()));
  return {};
}

broker::Sweep::Reply Monitor::answer(const broker::Sweep& request) {
  if (request.unclaimed_id) store_.claim(task_named(*request.unclaimed_id).id());
  if (!store::needs_sweep(store_.path())) return {};
  if (view_.is_whole()) return {protocol::run_sweep(store_.path())};
  // Failures go to the operator's log, since they may be about other callers' tasks.
  try {
    for (const std::string& failure : protocol::run_sweep(store_.path()))
      tell("warning: " + failure);
  } catch (const Error& error) {
    tell(error.at("warning: cleaning up after earlier tasks"));
  }
  return {};
}

broker::Done Monitor::answer(const broker::Migrate& request) {
  protocol::run_migration(store_.path(), task_named(request.id).id());
  return {};
}

// The supervisor of a task of format 1 knows neither Restrict nor a request that widens.
void Monitor::restrict(Channel& supervisor, const store::TaskRecord& task) {
  if (task.definition().stored_format > 1)
    protocol::send(supervisor, protocol::request::Restrict{});
}

broker::Connect::Reply Monitor::answer(const broker::Connect& request) {
  const store::TaskRecord task = task_named(request.id);
  Channel supervisor(protocol::connect_for_control(task.fd()));
  if (supervisor.fd() < 0) throw Error("the task is not running", "see its status", ECONNREFUSED);
  restrict(supervisor, task);
  return {duplicate(supervisor.fd())};
}

broker::Freeze::Reply Monitor::answer(const broker::Freeze& request) {
  const store::TaskRecord task = task_named(request.id);
  std::optional<protocol::FrozenTask> frozen = protocol::freeze_task(task.fd());
  if (!frozen) return {};
  Channel supervisor(duplicate(frozen->connection.get()));
  restrict(supervisor, task);
  return {std::move(frozen->connection),
          view_.show_frozen(task, frozen->layers.get(), frozen->read_only.get())};
}

broker::Fetch::Reply Monitor::answer(const broker::Fetch& request) {
  const TaskRoot root = enter_task(request.id, {request.path, false});
  store::Fetched fetched = store::fetch(root.view, request.path, request.path);
  if (fetched.is_listing) return {true, std::move(fetched.bytes)};
  // The task's own descriptor could be opened again for writing, even once its file is in a layer.
  Fd copy = open_at(AT_FDCWD, store_.path(), O_TMPFILE | O_RDWR, 0600);
  copy_bytes(fetched.bytes.get(), copy.get());
  return {false, open_at(AT_FDCWD, proc_path(copy.get()), O_RDONLY)};
}

broker::Done Monitor::answer(const broker::Put& request) {
  const TaskRoot root = enter_task(request.id, {request.path, true});
  store::put_file(root.view, root.user, request.path, bytes_of(request.bytes.get()));
  return {};
}

broker::Done Monitor::answer(const broker::RecordMerge& request) {
  store::MergeEvent event =
      store::MergeEvent::read(request.event, request.paths.get(), request.branch);
  event.turn = request.turn;
  task_named(request.id)
      .record_after_seal(store::SigningKey(store_.path()), event.type, event.fields(user_.uid));
  return {};
}

broker::RemoveTask::Reply Monitor::answer(const broker::RemoveTask& request) {
  return {to_plain(store::remove_ended_task(store_, task_named(request.id),
                                            request.gives_up_apply && view_.is_whole()))};
}

}  // namespace stockade::launcher

// What a monitor does for each request of protocol/broker.h.

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/console.h"
#include "base/json.h"
#include "base/os/host_program.h"
#include "base/plain.h"
#include "launcher/monitor.h"
#include "launcher/vetting.h"
#include "protocol/broker.h"
#include "protocol/control_socket.h"
#include "protocol/service.h"
#include "protocol/supervisor_link.h"
#include "store/empty_workspace.h"
#include "store/files/image_folder.h"
#include "store/files/inside.h"
#include "store/files/task_writes.h"
#include "store/leftover_cgroups.h"
#include "store/merge_event.h"
#include "store/retention.h"

namespace stockade::launcher {
namespace {

namespace broker = protocol::broker;

std::string bytes_of(int file) {
  constexpr size_t kLargestFile = 1 << 30;
  return read_all(file, kLargestFile);
}

void check_is_listed(const std::vector<std::string>& allowed, const std::string& wanted) {
  if (std::ranges::count(allowed, wanted) == 0) throw not_for_a_worker(wanted);
}

// A live task's files, as the task's own user may see them.
struct TaskRoot {
  store::View view;
  Caller user;
};

TaskRoot enter_task(Channel& supervisor, const protocol::request::Enter& request) {
  protocol::send(supervisor, request);
  const auto entered = protocol::expect<protocol::reply::Entered>(supervisor);
  const Caller user{.uid = entered.uid, .gid = entered.gid};
  return {store::View(entered.root.take(), user), user};
}

}  // namespace

store::TaskRecord Monitor::task_named(const std::string& id) {
  std::optional<store::TaskRecord> record = context_.store.open_task(id);
  if (!record || !view_.owns(id))
    throw Error(format("there is no task {}", id), "see GET /v1/tasks", ENOENT);
  return std::move(*record);
}

Channel Monitor::supervisor_of(const std::string& id) {
  Fd socket = protocol::connect_for_control(task_named(id).fd());
  if (!socket) throw Error("the task is not running", "see its status", ECONNREFUSED);
  return Channel(std::move(socket));
}

template <>
broker::TaskId::Reply Monitor::answer(const broker::TaskId& request) {
  return {context_.queue_store.id_for(caller_.name, request.key)};
}

template <>
broker::Accept::Reply Monitor::answer(const broker::Accept& request) {
  // The launcher has kept a place in the queue for one task only.
  if (job_.operation != protocol::kCreateTask || job_.is_queue_full ||
      std::exchange(has_used_queue_place_, true))
    throw not_for_a_worker("the queue");
  const store::QueueEntry entry{
      context_.queue_store.id_for(caller_.name, request.key), caller_.name, request.created,
      parse_byte_json(bytes_of(request.request.get())), request.request_digest};
  const bool is_new = context_.queue_store.accept(entry);
  if (is_new)
    store::QueueStore::announce(context_.queue_events.writer.get(), entry.id, caller_.name);
  return {is_new};
}

template <>
broker::Done Monitor::answer(const broker::Withdrawn& request) {
  if (!view_.owns(request.id)) throw not_for_a_worker(request.id);
  store::QueueStore::announce(context_.queue_events.writer.get(), request.id);
  return {};
}

template <>
broker::EmptyWorkspace::Reply Monitor::answer(const broker::EmptyWorkspace&) {
  return {store::empty_workspace()};
}

template <>
broker::Open::Reply Monitor::answer(const broker::Open& request) {
  const int directory = request.directory ? request.directory->get() : CallerView::kTop;
  return {view_.open(directory, request.path, request.flags)};
}

template <>
broker::ReadXattr::Reply Monitor::answer(const broker::ReadXattr& request) {
  view_.place_of(request.file.get(), "");  // Throws if the file is out of the caller's view.
  return {FileAccess::direct().read_xattr(request.file.get(), request.name)};
}

template <>
broker::Done Monitor::answer(const broker::Replace& request) {
  view_.replace(request.directory.get(), request.name, bytes_of(request.bytes.get()));
  return {};
}

template <>
broker::Done Monitor::answer(const broker::Remove& request) {
  view_.remove(request.directory.get(), request.name);
  return {};
}

template <>
broker::PublicKey::Reply Monitor::answer(const broker::PublicKey&) {
  return {store::SigningKey(context_.store.path()).public_key()};
}

template <>
broker::ImageFolder::Reply Monitor::answer(const broker::ImageFolder& request) {
  if (std::exchange(has_asked_for_folder_, true)) throw not_for_a_worker("a second folder");
  const auto fill = [&](int directory) {
    protocol::send(*worker_, broker::FillFolder{directory});
    if (!serve()) throw Error("the worker ended before it had filled the folder");
  };
  image_folder_ =
      store::keep_image_folder(context_.store, request.digest, request.folder, worker_user_, fill);
  return {image_folder_};
}

template <>
broker::OpenSetting::Reply Monitor::answer(const broker::OpenSetting& request) {
  check_is_listed(sources().files, request.path);
  return {open_at(AT_FDCWD, request.path, O_RDONLY | O_NOCTTY)};
}

template <>
broker::RunForSecret::Reply Monitor::answer(const broker::RunForSecret& request) {
  check_is_listed(sources().commands, request.command);
  return {run_for_secret(request.command, job_.service.home.config, job_.service.own)};
}

// The worker's files are copied, and its descriptors are not passed on: the supervisor could reopen
// one as root, or look beneath it.
template <>
broker::Start::Reply Monitor::answer(const broker::Start& request) {
  if (!is_for_task()) throw not_for_a_worker("a supervisor");
  const protocol::RunRequest run =
      vetted(request.request, job_, caller_, caller_table_, image_folder_);
  const std::vector<int> given = request.files.get();
  std::vector<Fd> files;
  files.push_back(sealed_file("secrets", bytes_of(given.at(0))));
  if (run.harness) files.push_back(sealed_file("harness", bytes_of(given.at(1))));
  if (run.origin == protocol::Origin::kFork) {
    const store::TaskRecord parent = task_named(run.origin_id);
    Fd frozen = view_.take_frozen(parent.id());
    files.push_back(frozen ? std::move(frozen) : parent.layers());
  }
  protocol::SupervisorLink link = protocol::SupervisorLink::run(run, borrow(files));
  // That reply has descriptors that are not for a worker.
  if (run.pauses) paused_ = protocol::await_pause(link);
  return {duplicate(link.channel.fd())};
}

template <>
broker::PausedLayers::Reply Monitor::answer(const broker::PausedLayers&) {
  if (!paused_) throw not_for_a_worker("a task that has not paused");
  return {view_.show_frozen(task_named(paused_->id), paused_->layers.get())};
}

template <>
broker::TakeSnapshot::Reply Monitor::answer(const broker::TakeSnapshot& request) {
  if ((job_.operation != protocol::kSyncTask && !paused_) || snapshot_ || request.request.harness ||
      !request.request.origin_id.empty())
    throw not_for_a_worker("a snapshot");
  const Fd secrets = sealed_file("secrets", bytes_of(request.secrets.get()));
  snapshot_.emplace(vetted(request.request, job_, caller_, caller_table_, ""),
                    std::vector{secrets.get()});
  view_.add_task(snapshot_->id());
  return {snapshot_->id()};
}

// The snapshot has what the caller's user may read, which is not for another user's task.
store::TaskRecord Monitor::task_to_sync(const std::string& id) {
  store::TaskRecord task = task_named(id);
  if (!snapshot_ || task.definition().caller.uid != caller_.user.uid)
    throw not_for_a_worker("another user's task");
  return task;
}

template <>
broker::Done Monitor::answer(const broker::WriteInTask& request) {
  const store::Definition definition = task_to_sync(request.id).definition();
  const auto writes = store::task_writes_from(bytes_of(request.writes.get()));
  if (paused_ && paused_->id == request.id) {
    store::write_in_task(paused_->roots.get(), {.uid = paused_->uid, .gid = paused_->gid}, writes,
                         request.bytes.get());
    return {};
  }
  Channel supervisor = supervisor_of(request.id);
  const TaskRoot root = enter_task(supervisor, {definition.workspace_target, true});
  store::write_in_task(borrow(store::open_roots(root.view, definition)), root.user, writes,
                       request.bytes.get());
  return {};
}

template <>
broker::Done Monitor::answer(const broker::SetSyncedBase& request) {
  const store::TaskRecord task = task_to_sync(request.id);
  store::set_synced_base(task, task_named(snapshot_->id()));
  return {};
}

template <>
broker::Done Monitor::answer(const broker::Sweep& request) {
  if (request.unclaimed_id) context_.store.claim(task_named(*request.unclaimed_id).id());
  // Failures go to the operator's log, since they may be about other callers' tasks.
  try {
    if (!store::needs_sweep(context_.store.path())) return {};
    for (const std::string& failure : protocol::run_sweep(context_.store.path()))
      tell("warning: " + failure);
  } catch (const Error& error) {
    tell(error.at("warning: cleaning up after earlier tasks"));
  }
  return {};
}

template <>
broker::Done Monitor::answer(const broker::Migrate& request) {
  protocol::run_migration(context_.store.path(), task_named(request.id).id());
  return {};
}

template <>
broker::Connect::Reply Monitor::answer(const broker::Connect& request) {
  return {duplicate(supervisor_of(request.id).fd())};
}

template <>
broker::Freeze::Reply Monitor::answer(const broker::Freeze& request) {
  const store::TaskRecord task = task_named(request.id);
  std::optional<protocol::FrozenTask> frozen = protocol::freeze_task(task.fd());
  if (!frozen) return {};
  return {std::move(frozen->connection), view_.show_frozen(task, frozen->layers.get())};
}

template <>
broker::Fetch::Reply Monitor::answer(const broker::Fetch& request) {
  Channel supervisor = supervisor_of(request.id);
  const TaskRoot root = enter_task(supervisor, {request.path, false});
  store::Fetched fetched = store::fetch(root.view, request.path, request.path);
  return {fetched.is_listing, std::move(fetched.bytes)};
}

template <>
broker::Done Monitor::answer(const broker::Put& request) {
  Channel supervisor = supervisor_of(request.id);
  const TaskRoot root = enter_task(supervisor, {request.path, true});
  store::put_file(root.view, root.user, request.path, bytes_of(request.bytes.get()));
  return {};
}

template <>
broker::Done Monitor::answer(const broker::RecordMerge& request) {
  const store::MergeEvent event = store::MergeEvent::read(request.event, request.paths.get(), "");
  task_named(request.id)
      .record_after_seal(store::SigningKey(context_.store.path()), event.type,
                         event.fields(worker_user_.uid));
  return {};
}

template <>
broker::RemoveTask::Reply Monitor::answer(const broker::RemoveTask& request) {
  return {to_plain(store::remove_ended_task(context_.store, task_named(request.id)))};
}

template <typename Request>
void Monitor::decode_and_answer(Message& message) {
  protocol::send(*worker_, answer(protocol::decode<Request>(message)));
}

void Monitor::dispatch(Message& message) {
  constexpr auto kTableOf = []<typename... Request>() {
    return std::array{std::pair(Request::kType, &Monitor::decode_and_answer<Request>)...};
  };
  using namespace broker;
  constexpr auto kRequests =
      kTableOf.operator()<TaskId, Accept, Withdrawn, EmptyWorkspace, Open, ReadXattr, Replace,
                          Remove, PublicKey, ImageFolder, OpenSetting, RunForSecret, Start, Sweep,
                          Migrate, Connect, Freeze, Fetch, Put, RecordMerge, RemoveTask,
                          PausedLayers, TakeSnapshot, WriteInTask, SetSyncedBase>();
  for (const auto& [type, handler] : kRequests) {
    if (type == message.type) return (this->*handler)(message);
  }
  throw not_for_a_worker(message.type);
}

bool Monitor::serve() {
  while (std::optional<Message> message = worker_->receive()) {
    if (protocol::is<broker::Done>(*message)) return true;
    if (message->type == kFailedMessage) throw failure_in(*message);
    try {
      dispatch(*message);
    } catch (...) {
      worker_->send_failure(current_error());
    }
  }
  return false;
}

}  // namespace stockade::launcher

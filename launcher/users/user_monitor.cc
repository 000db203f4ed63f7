#include "launcher/users/user_monitor.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "launcher/users/disk_ceiling.h"
#include "launcher/users/peer.h"
#include "launcher/users/stores.h"
#include "protocol/launcher.h"
#include "protocol/supervisor_link.h"
#include "store/checkpoint.h"
#include "store/files/copier.h"
#include "store/files/inside.h"
#include "store/files/turns.h"
#include "store/image_changes.h"

namespace stockade::launcher {
namespace {

// A name that the caller gives is joined to a directory, and must lead nowhere else.
std::string checked_name(const std::string& name) {
  if (name == ".." || name != base_name(name.c_str())) throw not_for_this_caller("that name");
  return name;
}

void greet(const UserContext& context, Channel& client, const protocol::launcher::Hello& hello) {
  if (hello.version != STOCKADE_VERSION)
    throw Error(ErrorKind::kUnavailable,
                format("the launcher is of version {}, and this command is not", STOCKADE_VERSION),
                "have root restart the launcher");
  if (join_namespaces_of_peer(client.fd(), hello.root.get(), hello.mounts.get(), context.directory))
    protocol::SupervisorLink::drop_spare();
  protocol::AdmittedUser admitted{context.socket, context.directory + "/slots", context.most_tasks,
                                  context.disk_mark(), hello.umask & 0777};
  read_limits_of_peer(client.fd(), admitted);
  const store::Store store = open_store(context, hello);
  protocol::send(client, protocol::launcher::Welcome{store.path()});
  UserMonitor(context, store,
              {ids_of_peer(client.fd()), store.path(), context.cgroup_parent, admitted})
      .serve(client);
}

void reach(const UserContext& context, Channel& client, const protocol::launcher::Reach& request) {
  join_namespaces_of_peer(client.fd(), request.root.get(), request.mounts.get(), context.directory);
  const std::string path = path_of_store(context, request.store);
  open_at(AT_FDCWD, path, O_PATH);  // Only Hello makes a store.
  const store::Store store(path);
  UserMonitor user_monitor(context, store, {ids_of_peer(client.fd())});
  Monitor& monitor = user_monitor;
  const std::string journal = format("tasks/{}/{}", request.id, store::kJournalFile);
  protocol::send(client, request.wants_journal ? monitor.answer(broker::Open{journal, O_RDONLY})
                                               : monitor.answer(broker::Connect{request.id}));
}

}  // namespace

void serve_connection(const UserContext& context, Fd connection) {
  constexpr unsigned kSecondsToBegin = 30;
  Channel client(std::move(connection));
  try {
    alarm(kSecondsToBegin);
    std::optional<Message> first = client.receive();
    alarm(0);
    if (first &&
        !protocol::dispatch(
            *first, [&](const protocol::launcher::Hello& hello) { greet(context, client, hello); },
            [&](const protocol::launcher::Reach& request) { reach(context, client, request); }))
      throw not_for_this_caller(first->type);
  } catch (...) {
    client.send_failure(current_error());
  }
}

void UserMonitor::check_allowed(std::string_view type) {
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;  // Supervisors that have ended.
  if (is_among(type, "start take_snapshot image_folder make_checkpoint keep_image_draft")) {
    if (!context_.admission.empty() && !status_at(AT_FDCWD, context_.admission))
      throw Error(ErrorKind::kForbidden, "the launcher admits this user no longer", kSetupCure);
    check_room_for_tasks(context_);
  }
  if (is_among(type, "replace applied fetch")) check_room_for_records(context_);
}

bool UserMonitor::answer_own(Channel& client, Message& message) {
  using namespace broker;
  return answer_among<TreeSize, TakeNotices, MakeCheckpoint, CollectGarbage, CopyFromLiveTask,
                      CopyToLiveTask, KeepImageDraft, ReleaseImageLayers>(*this, client, message);
}

protocol::RunRequest UserMonitor::vet(const protocol::RunRequest& asked,
                                      const std::string& image_folder) const {
  return vetted(asked, session_, image_folder);
}

broker::TreeSize::Reply UserMonitor::answer(const broker::TreeSize& request) {
  view_.place_of(request.directory.get(), "");  // Throws if it is out of the user's view.
  return {tree_size(request.directory.get())};
}

broker::TakeNotices::Reply UserMonitor::answer(const broker::TakeNotices&) {
  return {store::take_notices(store_.path())};
}

broker::MakeCheckpoint::Reply UserMonitor::answer(const broker::MakeCheckpoint& request) {
  const store::TaskRecord task = task_named(request.id);
  const std::optional<store::TaskRecord> source =
      request.turn == 0 ? task.present() : store::open_turn(task, request.turn);
  const Fd layers = request.is_live ? view_.take_frozen(task.id()) : task.layers();
  // An ended task's upper layers become layers as they are, so nothing may be able to write them.
  if (!source || !layers || request.is_live != store_.is_claimed(task.id()))
    throw Error(ErrorKind::kConflict, format("task {} has changed meanwhile", task.id()),
                "try again");
  return {store::make_checkpoint(store_, {*source, layers.get(), request.is_live, request.revoked})
              .to_value()};
}

broker::CollectGarbage::Reply UserMonitor::answer(const broker::CollectGarbage& request) {
  store::RetentionReport report = store::enforce(store_, request.limits, request.even_unapplied);
  report.add(collect_abandoned_stores(context_, user_, request.even_unapplied));
  return {report.to_value()};
}

broker::CopyFromLiveTask::Reply UserMonitor::answer(const broker::CopyFromLiveTask& request) {
  const TaskRoot root = enter_task(request.id, {request.path, false});
  return {store::copy_node(root.view, store::must_find(root.view, request.path, request.path),
                           request.parent.get(), checked_name(request.name), user_)};
}

broker::CopyToLiveTask::Reply UserMonitor::answer(const broker::CopyToLiveTask& request) {
  const TaskRoot root = enter_task(request.id, {request.path, true});
  return {store::copy_into_task({duplicate(request.source.get()), user_},
                                checked_name(request.name), root.view, root.user, request.path)};
}

broker::KeepImageDraft::Reply UserMonitor::answer(const broker::KeepImageDraft& request) {
  return {store::keep_image_draft(store_, read_sent_file(request.config.get(), kDefaultReadLimit))};
}

broker::Done UserMonitor::answer(const broker::ReleaseImageLayers&) {
  store::release_image_layers(store_);
  return {};
}

}  // namespace stockade::launcher

#include "launcher/service/worker_monitor.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "launcher/service/ids.h"
#include "launcher/vetting.h"
#include "protocol/service.h"
#include "store/apply_files.h"
#include "store/empty_workspace.h"

namespace stockade::launcher {
namespace {

CallerView::Scope scope_of(const BrokerContext& context, const protocol::CallerRights& caller) {
  return {
      .name = caller.name,
      .owns = [&](const std::string& task) { return context.queue_store.has(caller.name, task); },
      .sees_all = caller.sees_all,
      .approves = caller.approves};
}

// An apply outlasts its task, and has a copy of the task's definition.
std::optional<Caller> user_of_task(const store::Store& store, const std::string& id) {
  if (const auto record = store.open_task(id); record && record->is_whole())
    return record->definition().caller;
  const Fd applies = store.directory(store::kAppliesDirectory);
  for (const std::string& file : list_directory(applies.get())) {
    if (file.starts_with(id + "-") && file.ends_with(".task"))
      return store::Definition::from(parse_byte_json(read_file(applies.get(), file))).caller;
  }
  return std::nullopt;
}

void check_is_listed(const std::vector<std::string>& allowed, const std::string& wanted) {
  if (std::ranges::count(allowed, wanted) == 0) throw not_for_this_caller(wanted);
}

}  // namespace

WorkerMonitor::WorkerMonitor(const BrokerContext& context,
                             const protocol::CallerTable& caller_table,
                             const protocol::CallerRights& caller, protocol::Job job)
    : Monitor(context.store, scope_of(context, caller), caller.user),
      context_(context),
      caller_table_(caller_table),
      caller_(caller),
      job_(std::move(job)) {
  // It may be that only the task's own user can read or write its workspace.
  if (std::ranges::count(caller_table.workspace_operations, job_.operation) > 0 &&
      view_.owns(job_.task)) {
    user_ = user_of_task(store_, job_.task).value_or(user_);
  }
  job_.service = context.service;
  job_.user = caller.user;
  job_.is_confined = geteuid() == 0 && job_.caller != policies::kOperatorName && user_.uid != 0;
  job_.real_state = real_path(context.store.path());
}

SiblingProgram::Child WorkerMonitor::start_worker() const {
  std::vector<std::string> environment;
  for (const std::string& name : sources().variables)
    environment.push_back(format("{}={}", name, environment_variable(name.c_str())));
  const auto confine = [&] {
    check(setsid(), "leave the service's terminal");
    check(chdir("/"), "leave the service's directory");
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (const int stream : {0, 1, 2}) check(dup2(nothing.get(), stream), "close a stream");
    become(user_, kFirstWorkerId + getppid());
  };
  return context_.worker.start(confine, environment);
}

int WorkerMonitor::run(Channel front) {
  protocol::StartJob start{protocol::pack(job_), front.fd()};
  if (!job_.is_confined) {
    if (!is_for_task()) start.queue_events = context_.queue_events.writer.get();
    auto [ours, theirs] = make_socket_pair();
    Channel worker(std::move(ours));
    protocol::send(worker, start);
    worker = Channel(Fd());
    return context_.worker.execute(theirs.get(), whole_environment());
  }
  auto [process, worker] = start_worker();
  protocol::send(worker, start);
  front = Channel(Fd());  // Or the front would not notice the worker's end.
  serve(worker);
  return process.wait().code.value_or(1);
}

void WorkerMonitor::check_allowed(std::string_view type) {
  const bool may_sync = job_.operation == protocol::kSyncTask || has_paused_task();
  if ((type == broker::Start::kType && !is_for_task()) ||
      (type == broker::TakeSnapshot::kType && !may_sync) ||
      (type == broker::ImageFolder::kType && std::exchange(has_asked_for_folder_, true)))
    throw not_for_this_caller(type);
}

bool WorkerMonitor::answer_own(Channel& client, Message& message) {
  using namespace broker;
  return answer_among<TaskId, Accept, Withdrawn, EmptyWorkspace, OpenSetting, RunForSecret>(
      *this, client, message);
}

protocol::RunRequest WorkerMonitor::vet(const protocol::RunRequest& asked,
                                        const std::string& image_folder) const {
  return vetted(asked, job_, caller_, caller_table_, image_folder);
}

broker::TaskId::Reply WorkerMonitor::answer(const broker::TaskId& request) {
  return {context_.queue_store.id_for(caller_.name, request.key)};
}

broker::Accept::Reply WorkerMonitor::answer(const broker::Accept& request) {
  // The launcher has kept a place in the queue for one task only.
  if (job_.operation != protocol::kCreateTask || job_.is_queue_full ||
      std::exchange(has_used_queue_place_, true))
    throw not_for_this_caller("the queue");
  const store::QueueEntry entry{
      context_.queue_store.id_for(caller_.name, request.key), caller_.name, request.created,
      parse_byte_json(bytes_of(request.request.get())), request.request_digest};
  const bool is_new = context_.queue_store.accept(entry);
  if (is_new)
    store::QueueStore::announce(context_.queue_events.writer.get(), entry.id, caller_.name);
  return {is_new};
}

broker::Done WorkerMonitor::answer(const broker::Withdrawn& request) {
  if (!view_.owns(request.id)) throw not_for_this_caller(request.id);
  store::QueueStore::announce(context_.queue_events.writer.get(), request.id);
  return {};
}

broker::EmptyWorkspace::Reply WorkerMonitor::answer(const broker::EmptyWorkspace&) {
  return {store::empty_workspace()};
}

broker::OpenSetting::Reply WorkerMonitor::answer(const broker::OpenSetting& request) {
  check_is_listed(sources().files, request.path);
  return {open_at(AT_FDCWD, request.path, O_RDONLY | O_NOCTTY)};
}

broker::RunForSecret::Reply WorkerMonitor::answer(const broker::RunForSecret& request) {
  check_is_listed(sources().commands, request.command);
  return {run_for_secret(request.command, job_.service.home.config, job_.service.own)};
}

}  // namespace stockade::launcher

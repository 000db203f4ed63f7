#include "launcher/monitor.h"

#include <unistd.h>

#include <array>

#include "base/json.h"
#include "base/os/links.h"
#include "base/plain.h"
#include "base/text.h"
#include "launcher/ids.h"
#include "protocol/broker.h"
#include "store/control_socket.h"

namespace stockade::launcher {
namespace {

using namespace protocol::to_monitor;

// These read or write a task's workspace, which only the task's own user may be able to do.
constexpr std::string_view kOnWorkspace = "show_diff show_report read_file apply_changes";

}  // namespace

Monitor::Monitor(const BrokerContext& office, const protocol::CallerTable& caller_table,
                 const protocol::CallerRights& caller_rights, protocol::Job job)
    : context_(office),
      caller_table_(caller_table),
      caller_rights_(caller_rights),
      job_(std::move(job)),
      rights_(caller_rights.user) {
  if (is_among(job_.operation, kOnWorkspace) && window_.owns(job_.task)) {
    if (const auto record = office.store.open_task(job_.task); record && record->is_whole())
      rights_ = record->definition().caller;
  }
  job_.service_spec = office.service_spec;
  job_.user = caller_rights.user;
  job_.is_confined = geteuid() == 0 && job_.caller != policies::kOperatorName && rights_.uid != 0;
  job_.real_state = real_path(office.store.path());
}

SiblingProgram::Child Monitor::start_worker() const {
  std::vector<std::string> environment;
  for (const std::string& name : sources().variables)
    environment.push_back(format("{}={}", name, environment_variable(name.c_str())));
  const auto confine = [&] {
    check(setsid(), "leave the service's terminal");
    check(chdir("/"), "leave the service's directory");
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (const int stream : {0, 1, 2}) check(dup2(nothing.get(), stream), "close a stream");
    become(rights_, kFirstWorkerId + getppid());
  };
  return context_.worker.start(confine, environment);
}

int Monitor::run(Channel front) {
  const Fd job = sealed_file("job", to_byte_json(to_plain(job_)));
  std::vector<int> fds = {job.get()};
  if (!is_for_task()) fds.push_back(front.fd());
  if (!job_.is_confined) {
    auto [ours, theirs] = make_socket_pair();
    fds.push_back(context_.news.writer.get());
    Channel(std::move(ours)).send(protocol::kJob, {}, fds);
    return context_.worker.execute(theirs.get(), whole_environment());
  }
  auto [process, worker] = start_worker();
  worker_ = &worker;
  worker.send(protocol::kJob, {}, fds);
  front = Channel(Fd());
  serve();
  return process.wait().code.value_or(1);
}

bool Monitor::serve() {
  while (std::optional<Message> request = worker_->receive()) {
    if (request->type == kDone) return true;
    if (request->type == kFailedMessage) throw failure_in(*request);
    try {
      const Answer given = answer(*request);
      worker_->send(kDone, given.body, borrow(given.fds));
    } catch (...) {
      worker_->send_failure(current_error());
    }
  }
  return false;
}

Monitor::Answer Monitor::answer(Message& request) {
  using Act = Answer (Monitor::*)(Message&);
  constexpr auto kRequests = std::to_array<std::pair<std::string_view, Act>>({
      {kTaskId, &Monitor::on_task_id},
      {kAccept, &Monitor::on_accept},
      {kWithdrawn, &Monitor::on_withdrawn},
      {kWorkspace, &Monitor::on_workspace},
      {kOpen, &Monitor::on_open},
      {kMark, &Monitor::on_mark},
      {kReplace, &Monitor::on_replace},
      {kRemove, &Monitor::on_remove},
      {kPublicKey, &Monitor::on_public_key},
      {kImageFolder, &Monitor::on_image_folder},
      {kSetting, &Monitor::on_setting},
      {kSecret, &Monitor::on_secret},
      {kStart, &Monitor::on_start},
      {kSweep, &Monitor::on_sweep},
      {kConnect, &Monitor::on_connect},
      {kFreeze, &Monitor::on_freeze},
      {kFetch, &Monitor::on_fetch},
      {kPut, &Monitor::on_put},
      {kCopyUp, &Monitor::on_copy_up},
      {kApplied, &Monitor::on_applied},
      {kRemoveTask, &Monitor::on_remove_task},
  });
  for (const auto& [type, act] : kRequests) {
    if (type == request.type) return (this->*act)(request);
  }
  throw not_for_a_worker(request.type);
}

store::TaskRecord Monitor::task_named(const Value& id) {
  std::optional<store::TaskRecord> record = context_.store.open_task(id.text());
  if (!record || !window_.owns(id.text()))
    throw Error(format("there is no task {}", id.text()), "see GET /v1/tasks", ENOENT);
  return std::move(*record);
}

Channel Monitor::supervisor_of(const Message& request) {
  Fd socket = store::connect_for_control(task_named(request.body["id"]).fd());
  if (!socket) throw Error("the task is not running", "see its status", ECONNREFUSED);
  return Channel(std::move(socket));
}

}  // namespace stockade::launcher

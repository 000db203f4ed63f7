#include "launcher/monitor.h"

#include <unistd.h>

#include <algorithm>

#include "common/console.h"
#include "common/digest.h"
#include "common/host_program.h"
#include "common/json.h"
#include "common/links.h"
#include "common/monitor_protocol.h"
#include "common/path.h"
#include "common/plain.h"
#include "common/service_protocol.h"
#include "common/supervisor_link.h"
#include "common/text.h"
#include "launcher/ids.h"
#include "launcher/vetting.h"
#include "records/control_socket.h"
#include "records/empty_workspace.h"
#include "records/files/image_folder.h"
#include "records/files/inside.h"
#include "records/retention.h"
#include "records/sweep.h"

namespace stockade::service {
namespace {

using namespace to_monitor;

// These read or write a task's workspace, which only the task's own user may be able to do.
constexpr std::string_view kOnWorkspace = "show_diff show_report read_file apply_changes";
constexpr size_t kLargestFile = 1 << 30;

std::vector<Fd> only(Fd fd) {
  std::vector<Fd> fds;
  if (fd) fds.push_back(std::move(fd));
  return fds;
}

std::string bytes_with(Message& request, size_t index = 0) {
  return read_all(request.take_fd(index).get(), kLargestFile);
}

const std::string& one_of(const std::vector<std::string>& allowed, const Value& wanted) {
  if (std::ranges::count(allowed, wanted.text()) == 0) throw not_for_a_worker(wanted.text());
  return wanted.text();
}

}  // namespace

Monitor::Monitor(const Office& office, const Roster& roster, const Seat& seat, Job job)
    : office_(office), roster_(roster), seat_(seat), job_(std::move(job)), rights_(seat.user) {
  if (is_among(job_.operation, kOnWorkspace) && window_.owns(job_.task)) {
    if (const auto record = office.store.open_task(job_.task); record && record->is_whole())
      rights_ = record->definition().caller;
  }
  job_.charter = office.charter;
  job_.user = seat.user;
  job_.is_confined = geteuid() == 0 && job_.caller != kOperatorName && rights_.uid != 0;
  job_.real_state = real_path(office.store.path());
}

Program::Child Monitor::start_worker() const {
  if (!job_.is_confined) return office_.worker.start([] {}, whole_environment());
  std::vector<std::string> environment;
  for (const std::string& name : sources().variables)
    environment.push_back(format("{}={}", name, environment_variable(name.c_str())));
  const auto confine = [&] {
    check(setsid(), "leave the service's terminal");
    check(chdir("/"), "leave the service's directory");
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (const int stream : {0, 1, 2}) check(dup2(nothing.get(), stream), "close a stream");
    become(rights_, kWorkerId);
  };
  return office_.worker.start(confine, environment);
}

int Monitor::run(Channel* front) {
  auto [process, worker] = start_worker();
  worker_ = &worker;
  worker.send(kJob, {{"job", to_plain(job_)}},
              front ? std::vector{front->fd()} : std::vector<int>());
  if (front) *front = Channel(Fd());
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
  const std::string& type = request.type;
  const Value& body = request.body;
  const Store& store = office_.store;
  if (type == kTaskId) return {{{"id", office_.desk.id_for(seat_.name, body["key"].text())}}};
  if (type == kAccept) return accept(request);
  if (type == kWorkspace) return {{{"path", empty_workspace()}}};
  if (type == kOpen) {
    const int directory = request.fds.empty() ? -1 : request.fds[0].get();
    return {{}, only(window_.open(directory, body["path"].text(), body["flags"].as<int>()))};
  }
  if (type == kMark) {
    window_.place_of(request.fds.at(0).get(), "");
    return {{{"value", read_mark(request.fds[0].get(), body["name"].text())}}};
  }
  if (type == kPublicKey) return {{{"key", SigningKey(store.path()).public_key()}}};
  if (type == kImageFolder && !std::exchange(has_asked_for_folder_, true))
    return image_folder(request);
  if (type == kSetting)
    return {{},
            only(open_at(AT_FDCWD, one_of(sources().files, body["path"]), O_RDONLY | O_NOCTTY))};
  if (type == kSecret) {
    const std::string& command = one_of(sources().commands, body["command"]);
    return {{{"output", run_for_secret(command, job_.charter.home.config, job_.charter.own)}}};
  }
  if (type == kStart && is_for_task()) return start(request);
  if (type == kConnect) return {{}, only(duplicate(supervisor_of(request).fd()))};
  if (type == kFreeze) return freeze(request);
  if (type == kFetch) {
    Channel supervisor = supervisor_of(request);
    const std::string& path = body["path"].text();
    Fetched fetched = fetch(enter(supervisor, path, false).view, path, path);
    return {{{"is_listing", fetched.is_listing}}, only(std::move(fetched.bytes))};
  }
  if (type == kRemoveTask)
    return {{{"removed", to_plain(remove_ended_task(store, task_named(body["id"])))}}};

  if (type == kWithdrawn && window_.owns(body["id"].text())) {
    write_all(office_.news.writer.get(), body["id"].text() + "\n");
  } else if (type == kReplace) {
    window_.replace(request.fds.at(0).get(), body["name"].text(), bytes_with(request, 1), rights_);
  } else if (type == kRemove) {
    window_.remove(request.fds.at(0).get(), body["name"].text());
  } else if (type == kSweep) {
    if (!body["id"].is_null()) store.claim(task_named(body["id"]).id());
    sweep(store.path());
  } else if (type == kPut) {
    Channel supervisor = supervisor_of(request);
    put_inside(supervisor, body["path"].text(), bytes_with(request));
  } else if (type == kApplied) {
    task_named(body["id"])
        .record_act(SigningKey(store.path()), "apply",
                    {{"caller", rights_.uid}, {"paths", parse_byte_json(bytes_with(request))}});
  } else {
    throw not_for_a_worker(type);
  }
  return {};
}

TaskRecord Monitor::task_named(const Value& id) {
  std::optional<TaskRecord> record = office_.store.open_task(id.text());
  if (!record || !window_.owns(id.text()))
    throw Error(format("there is no task {}", id.text()), "see GET /v1/tasks", ENOENT);
  return std::move(*record);
}

Channel Monitor::supervisor_of(const Message& request) {
  Fd socket = connect_for_control(task_named(request.body["id"]).fd());
  if (!socket) throw Error("the task is not running", "see its status", ECONNREFUSED);
  return Channel(std::move(socket));
}

// One for each call, since the launcher has kept room for no more.
Monitor::Answer Monitor::accept(Message& request) {
  if (job_.operation != kCreateTask || std::exchange(job_.is_queue_full, true))
    throw not_for_a_worker("the queue");
  const Value& body = request.body;
  const Ticket ticket{office_.desk.id_for(seat_.name, body["key"].text()), seat_.name,
                      body["created"].text(), parse_byte_json(bytes_with(request)),
                      body["digest"].text()};
  const bool is_new = office_.desk.accept(ticket);
  if (is_new) write_all(office_.news.writer.get(), format("{} {}\n", ticket.id, seat_.name));
  return {{{"is_new", is_new}}};
}

Monitor::Answer Monitor::image_folder(Message& request) {
  const auto fill = [&](int directory) {
    worker_->send(kFill, {}, {directory});
    if (!serve()) throw Error("the worker ended before it had filled the folder");
  };
  image_folder_ = keep_image_folder(office_.store, request.body["digest"].text(),
                                    request.body["folder"].text(), rights_, fill);
  return {{{"path", image_folder_}}};
}

// No descriptor of the worker's is passed on, since root could open it again, or look beneath it.
Monitor::Answer Monitor::start(Message& request) {
  const RunRequest run =
      vetted(RunRequest::from(request.body), job_, seat_, roster_, image_folder_);
  std::vector<Fd> fds = only(sealed_file("secrets", bytes_with(request)));
  if (!run.harness.is_null()) fds.push_back(sealed_file("harness", bytes_with(request, 1)));
  if (run.origin == Origin::kFork) {
    const TaskRecord parent = task_named(run.origin_id);
    Fd frozen = window_.take_frozen(parent.id());
    fds.push_back(frozen ? std::move(frozen) : parent.layers());
  }
  return {{}, only(duplicate(SupervisorLink::run(run, borrow(fds)).channel.fd()))};
}

Monitor::Answer Monitor::freeze(Message& request) {
  Answer given{{}, freeze_task(task_named(request.body["id"]).fd())};
  if (!given.fds.empty()) window_.show_frozen(request.body["id"].text(), given.fds[1].get());
  return given;
}

}  // namespace stockade::service

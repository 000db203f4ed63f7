// What a monitor does for each request of its worker's.

#include <algorithm>

#include "base/json.h"
#include "base/os/host_program.h"
#include "base/plain.h"
#include "launcher/monitor.h"
#include "launcher/vetting.h"
#include "protocol/broker.h"
#include "protocol/service.h"
#include "protocol/supervisor_link.h"
#include "store/control_socket.h"
#include "store/empty_workspace.h"
#include "store/files/copy_up.h"
#include "store/files/image_folder.h"
#include "store/files/inside.h"
#include "store/retention.h"
#include "store/sweep.h"

namespace stockade::launcher {
namespace {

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

Monitor::Answer Monitor::on_task_id(Message& request) {
  return {{{"id", context_.queue_store.id_for(caller_rights_.name, request.body["key"].text())}}};
}

// One for each call, since the launcher has kept room for no more.
Monitor::Answer Monitor::on_accept(Message& request) {
  if (job_.operation != protocol::kCreateTask || std::exchange(job_.is_queue_full, true))
    throw not_for_a_worker("the queue");
  const Value& body = request.body;
  const store::QueueEntry queue_entry{
      context_.queue_store.id_for(caller_rights_.name, body["key"].text()), caller_rights_.name,
      body["created"].text(), parse_byte_json(bytes_with(request)), body["digest"].text()};
  const bool is_new = context_.queue_store.accept(queue_entry);
  if (is_new)
    store::QueueStore::announce(context_.news.writer.get(), queue_entry.id, caller_rights_.name);
  return {{{"is_new", is_new}}};
}

Monitor::Answer Monitor::on_withdrawn(Message& request) {
  const std::string& id = request.body["id"].text();
  if (!window_.owns(id)) throw not_for_a_worker(id);
  store::QueueStore::announce(context_.news.writer.get(), id);
  return {};
}

Monitor::Answer Monitor::on_workspace(Message&) {
  return {{{"path", store::empty_workspace()}}};
}

Monitor::Answer Monitor::on_open(Message& request) {
  const int directory = request.fds.empty() ? -1 : request.fds[0].get();
  return {
      {},
      only(window_.open(directory, request.body["path"].text(), request.body["flags"].as<int>()))};
}

Monitor::Answer Monitor::on_mark(Message& request) {
  window_.place_of(request.fds.at(0).get(), "");
  return {{{"value", store::read_mark(request.fds[0].get(), request.body["name"].text())}}};
}

Monitor::Answer Monitor::on_replace(Message& request) {
  window_.replace(request.fds.at(0).get(), request.body["name"].text(), bytes_with(request, 1));
  return {};
}

Monitor::Answer Monitor::on_remove(Message& request) {
  window_.remove(request.fds.at(0).get(), request.body["name"].text());
  return {};
}

Monitor::Answer Monitor::on_public_key(Message&) {
  return {{{"key", store::SigningKey(context_.store.path()).public_key()}}};
}

Monitor::Answer Monitor::on_image_folder(Message& request) {
  if (std::exchange(has_asked_for_folder_, true)) throw not_for_a_worker("a second folder");
  const auto fill = [&](int directory) {
    worker_->send(protocol::to_monitor::kFill, {}, {directory});
    if (!serve()) throw Error("the worker ended before it had filled the folder");
  };
  image_folder_ = store::keep_image_folder(context_.store, request.body["digest"].text(),
                                           request.body["folder"].text(), rights_, fill);
  return {{{"path", image_folder_}}};
}

Monitor::Answer Monitor::on_setting(Message& request) {
  const std::string& path = one_of(sources().files, request.body["path"]);
  return {{}, only(open_at(AT_FDCWD, path, O_RDONLY | O_NOCTTY))};
}

Monitor::Answer Monitor::on_secret(Message& request) {
  const std::string& command = one_of(sources().commands, request.body["command"]);
  return {
      {{"output", run_for_secret(command, job_.service_spec.home.config, job_.service_spec.own)}}};
}

// No descriptor of the worker's is passed on, since root could open it again, or look beneath it.
Monitor::Answer Monitor::on_start(Message& request) {
  if (!is_for_task()) throw not_for_a_worker("a supervisor");
  const protocol::RunRequest run = vetted(protocol::RunRequest::from(request.body), job_,
                                          caller_rights_, caller_table_, image_folder_);
  std::vector<Fd> fds = only(sealed_file("secrets", bytes_with(request)));
  if (!run.harness.is_null()) fds.push_back(sealed_file("harness", bytes_with(request, 1)));
  if (run.origin == protocol::Origin::kFork) {
    const store::TaskRecord parent = task_named(run.origin_id);
    Fd frozen = window_.take_frozen(parent.id());
    fds.push_back(frozen ? std::move(frozen) : parent.layers());
  }
  return {{}, only(duplicate(protocol::SupervisorLink::run(run, borrow(fds)).channel.fd()))};
}

Monitor::Answer Monitor::on_sweep(Message& request) {
  if (!request.body["id"].is_null()) context_.store.claim(task_named(request.body["id"]).id());
  store::sweep(context_.store.path());
  return {};
}

Monitor::Answer Monitor::on_connect(Message& request) {
  return {{}, only(duplicate(supervisor_of(request).fd()))};
}

Monitor::Answer Monitor::on_freeze(Message& request) {
  Answer given{{}, store::freeze_task(task_named(request.body["id"]).fd())};
  if (!given.fds.empty()) window_.show_frozen(request.body["id"].text(), given.fds[1].get());
  return given;
}

Monitor::Answer Monitor::on_fetch(Message& request) {
  Channel supervisor = supervisor_of(request);
  const std::string& path = request.body["path"].text();
  store::Fetched fetched = store::fetch(store::enter(supervisor, path, false).view, path, path);
  return {{{"is_listing", fetched.is_listing}}, only(std::move(fetched.bytes))};
}

Monitor::Answer Monitor::on_put(Message& request) {
  Channel supervisor = supervisor_of(request);
  store::put_inside(supervisor, request.body["path"].text(), bytes_with(request));
  return {};
}

Monitor::Answer Monitor::on_copy_up(Message& request) {
  const store::TaskRecord record = task_named(request.body["id"]);
  const Fd held = open_at(record.fd(), ".", O_RDONLY);
  if (!lock(held.get(), LOCK_SH | LOCK_NB) || context_.store.is_claimed(record.id()))
    throw not_for_a_worker("the layers of a live task");
  store::copy_up_renamed_directories(record.definition(), record.layers().get());
  return {};
}

Monitor::Answer Monitor::on_applied(Message& request) {
  const Object fields = {{"caller", rights_.uid}, {"paths", parse_byte_json(bytes_with(request))}};
  task_named(request.body["id"])
      .record_act(store::SigningKey(context_.store.path()), "apply", fields);
  return {};
}

Monitor::Answer Monitor::on_remove_task(Message& request) {
  return {{{"removed",
            to_plain(store::remove_ended_task(context_.store, task_named(request.body["id"])))}}};
}

}  // namespace stockade::launcher

#include "service/worker/monitor_link.h"

#include <fcntl.h>

#include <cerrno>

#include "base/json.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/text.h"
#include "protocol/broker.h"

namespace stockade::service {

namespace broker = protocol::broker;

Message MonitorLink::next_message() const {
  std::optional<Message> message = monitor_.receive();
  if (!message) throw Error("the worker's monitor has gone");
  if (message->type == kFailedMessage) throw failure_in(*message);
  return std::move(*message);
}

template <typename Request>
typename Request::Reply MonitorLink::ask(const Request& request) const {
  protocol::send(monitor_, request);
  Message reply = next_message();
  return protocol::decode<typename Request::Reply>(reply);
}

long MonitorLink::try_open(int directory, const std::string& path, int flags, mode_t mode,
                           uint64_t resolve) const {
  if ((flags & (O_ACCMODE | O_CREAT)) != O_RDONLY)
    return FileAccess::try_open(directory, path, flags, mode, resolve);
  // A path in the state directory is asked for even if this process could open it, since the
  // monitor later accepts only descriptors that it opened itself.
  std::optional<std::string> within = path_within(path, job_.service.home.state);
  if (!within) within = path_within(path, job_.real_state);
  broker::Open request{within.value_or(""), flags};
  if (!within) {
    const long fd = FileAccess::try_open(directory, path, flags, mode, resolve);
    if (fd >= 0 || errno != EACCES) return fd;
    const std::optional<int> reopened =
        parse_number<int>(path_within(path, "/proc/self/fd").value_or(""));
    request.directory = reopened.value_or(directory);
    if (!reopened && path != ".") request.path = path;
    if (request.directory->get() == AT_FDCWD) {
      errno = EACCES;
      return -1;
    }
  }
  try {
    return ask(request).content.take().release();
  } catch (const Error& error) {
    if (error.code() == 0) throw;
    errno = error.code();
    return -1;
  }
}

void MonitorLink::replace_file(int directory, const std::string& name,
                               std::string_view bytes) const {
  replace_file_durably(directory, name, bytes);
}

void MonitorLink::replace_file_durably(int directory, const std::string& name,
                                       std::string_view bytes) const {
  ask(broker::Replace{name, directory, sealed_file("bytes", bytes)});
}

void MonitorLink::remove_tree(int parent, const std::string& name) const {
  ask(broker::Remove{name, parent});
}

std::optional<std::string> MonitorLink::read_xattr(int fd, const std::string& name) const {
  return ask(broker::ReadXattr{name, fd}).content;
}

Fd MonitorLink::open_setting(const std::string& path) const {
  return ask(broker::OpenSetting{path}).content.take();
}

protocol::SupervisorLink MonitorLink::start_task(protocol::RunRequest request,
                                                 const std::vector<int>& files) const {
  return {Channel(ask(broker::Start{std::move(request), files}).content.take()), 0};
}

Fd MonitorLink::connect(const store::TaskRecord& record, const WaitNotice&) const try {
  return ask(broker::Connect{record.id()}).content.take();
} catch (const Error& error) {
  if (error.code() != ECONNREFUSED && error.code() != ENOENT) throw;
  return {};
}

std::optional<protocol::FrozenTask> MonitorLink::freeze(const store::TaskRecord& record,
                                                        const WaitNotice&) const {
  const broker::Freeze::Reply reply = ask(broker::Freeze{record.id()});
  if (!reply.connection || !reply.layers) return std::nullopt;
  return protocol::FrozenTask{reply.connection->take(), reply.layers->take()};
}

// The failures may be about other callers' tasks, so the monitor logs them and returns none.
std::vector<std::string> MonitorLink::sweep(const std::string&, const WaitNotice&) const {
  ask(broker::Sweep{});
  return {};
}

void MonitorLink::restore_claim(const store::Store&, const store::TaskRecord& record) const {
  ask(broker::Sweep{record.id()});
}

void MonitorLink::migrate(const store::TaskRecord& record, const WaitNotice&) const {
  ask(broker::Migrate{record.id()});
}

std::optional<store::Removed> MonitorLink::remove_ended_task(const store::Store&,
                                                             const store::TaskRecord& record,
                                                             bool) const {
  return from_plain<std::optional<store::Removed>>(ask(broker::RemoveTask{record.id()}).content);
}

engine::Broker::PausedTask MonitorLink::await_pause(protocol::SupervisorLink&) const {
  return {
      job_.task, ask(broker::PausedLayers{}).content.take(),
      [this](const std::vector<store::TaskWrite>& writes, int bytes) {
        ask(broker::WriteInTask{job_.task, sealed_file("writes", store::to_text(writes)), bytes});
      }};
}

std::unique_ptr<protocol::Snapshot> MonitorLink::take_snapshot(protocol::RunRequest request,
                                                               int secrets) const {
  return std::make_unique<protocol::Snapshot>(
      ask(broker::TakeSnapshot{std::move(request), secrets}).content);
}

void MonitorLink::write_in_task(const store::TaskRecord& record,
                                const std::vector<store::TaskWrite>& writes, int bytes) const {
  ask(broker::WriteInTask{record.id(), sealed_file("writes", store::to_text(writes)), bytes});
}

void MonitorLink::set_synced_base(const store::TaskRecord& record, const store::TaskRecord&) const {
  ask(broker::SetSyncedBase{record.id()});
}

void MonitorLink::record_merge(const store::Store&, const store::TaskRecord& record,
                               const store::MergeEvent& event) const {
  ask(broker::RecordMerge{record.id(), event.type,
                          sealed_file("paths", to_byte_json(event.paths))});
}

std::string MonitorLink::public_key(const std::string&) const {
  return ask(broker::PublicKey{}).content;
}

std::string MonitorLink::keep_image_folder(const store::Store&, const std::string& digest,
                                           const std::string& folder, const Caller&,
                                           const std::function<void(int)>& fill) const {
  protocol::send(monitor_, broker::ImageFolder{digest, folder});
  Message reply = next_message();
  if (protocol::is<broker::FillFolder>(reply)) {
    fill(protocol::decode<broker::FillFolder>(reply).directory.get());
    protocol::send(monitor_, broker::Done{});
    reply = next_message();
  }
  return protocol::decode<broker::ImageFolder::Reply>(reply).content;
}

std::string MonitorLink::run_for_secret(const std::string& command, const std::string&,
                                        const Caller&) const {
  return ask(broker::RunForSecret{command}).content;
}

std::string MonitorLink::task_id(const store::QueueStore&, const std::string&,
                                 const std::string& key) const {
  return ask(broker::TaskId{key}).content;
}

bool MonitorLink::accept(const store::QueueStore&, const store::QueueEntry& entry,
                         const std::string& key) const {
  return ask(broker::Accept{key, entry.created, entry.request_digest,
                            sealed_file("request", to_byte_json(entry.request))})
      .content;
}

void MonitorLink::announce_withdrawal(const std::string& id) const {
  ask(broker::Withdrawn{id});
}

std::string MonitorLink::empty_workspace() const {
  return ask(broker::EmptyWorkspace{}).content;
}

store::Fetched MonitorLink::read_task_file(const engine::Tasks& tasks,
                                           const store::TaskRecord& record,
                                           const std::string& path) const {
  if (store::is_running(tasks.state_of(record).status)) {
    try {
      const broker::Fetch::Reply reply = ask(broker::Fetch{record.id(), path});
      return {reply.bytes.take(), reply.is_listing};
    } catch (const Error& error) {
      if (error.code() != ECONNREFUSED) throw;  // Otherwise the task has just ended.
    }
  }
  return ServiceBroker::read_task_file(tasks, record, path);
}

void MonitorLink::write_task_file(const engine::Tasks& tasks, const store::TaskRecord& record,
                                  const std::string& path, int bytes) const {
  tasks.connect_or_throw(
      record);  // Throws the same error as for any other caller, if the task has ended.
  ask(broker::Put{record.id(), path, bytes});
}

}  // namespace stockade::service

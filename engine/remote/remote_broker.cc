#include "engine/remote/remote_broker.h"

#include <fcntl.h>

#include <cerrno>

#include "base/json.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/text.h"
#include "protocol/broker.h"

namespace stockade::engine {

namespace broker = protocol::broker;

long RemoteBroker::try_open(int directory, const std::string& path, int flags, mode_t mode,
                            uint64_t resolve) const {
  if ((flags & (O_ACCMODE | O_CREAT)) != O_RDONLY)
    return FileAccess::try_open(directory, path, flags, mode, resolve);
  // A path in the state directory is asked for even if this process could open it, since the
  // monitor later accepts only descriptors that it opened itself.
  std::optional<std::string> within = path_within(path, state_);
  if (!within) within = path_within(path, real_state_);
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

void RemoteBroker::replace_file(int directory, const std::string& name,
                                std::string_view bytes) const {
  replace_file_durably(directory, name, bytes);
}

void RemoteBroker::replace_file_durably(int directory, const std::string& name,
                                        std::string_view bytes) const {
  ask(broker::Replace{name, directory, sealed_file("bytes", bytes)});
}

void RemoteBroker::remove_tree(int parent, const std::string& name) const {
  ask(broker::Remove{name, parent});
}

std::optional<std::string> RemoteBroker::read_xattr(int fd, const std::string& name) const {
  return ask(broker::ReadXattr{name, fd}).content;
}

protocol::SupervisorLink RemoteBroker::start_task(protocol::RunRequest request,
                                                  const std::vector<int>& files) const {
  return {Channel(ask(broker::Start{std::move(request), files}).content.take()), 0};
}

Fd RemoteBroker::connect(const store::TaskRecord& record, const WaitNotice&) const try {
  return ask(broker::Connect{record.id()}).content.take();
} catch (const Error& error) {
  if (error.code() != ECONNREFUSED && error.code() != ENOENT) throw;
  return {};
}

std::optional<protocol::FrozenTask> RemoteBroker::freeze(const store::TaskRecord& record,
                                                         const WaitNotice&) const {
  const broker::Freeze::Reply reply = ask(broker::Freeze{record.id()});
  if (!reply.connection || !reply.layers) return std::nullopt;
  return protocol::FrozenTask{reply.connection->take(), reply.layers->take()};
}

void RemoteBroker::restore_claim(const store::Store&, const store::TaskRecord& record) const {
  ask(broker::Sweep{record.id()});
}

void RemoteBroker::migrate(const store::TaskRecord& record, const WaitNotice&) const {
  ask(broker::Migrate{record.id()});
}

std::optional<store::Removed> RemoteBroker::remove_ended_task(const store::Store&,
                                                              const store::TaskRecord& record,
                                                              bool gives_up_apply) const {
  return from_plain<std::optional<store::Removed>>(
      ask(broker::RemoveTask{record.id(), gives_up_apply}).content);
}

void RemoteBroker::write_in_task(const store::TaskRecord& record,
                                 const std::vector<store::TaskWrite>& writes, int bytes) const {
  ask(broker::WriteInTask{record.id(), sealed_file("writes", store::to_text(writes)), bytes});
}

void RemoteBroker::set_synced_base(const store::TaskRecord& record,
                                   const store::TaskRecord&) const {
  ask(broker::SetSyncedBase{record.id()});
}

void RemoteBroker::record_merge(const store::Store&, const store::TaskRecord& record,
                                const store::MergeEvent& event) const {
  ask(broker::RecordMerge{record.id(), event.type, event.branch, event.turn,
                          sealed_file("paths", to_byte_json(event.paths))});
}

std::string RemoteBroker::public_key(const std::string&) const {
  return ask(broker::PublicKey{}).content;
}

std::vector<std::string> RemoteBroker::sweep(const std::string&, const WaitNotice&) const {
  return ask(broker::Sweep{}).content;
}

Broker::PausedTask RemoteBroker::await_pause(protocol::SupervisorLink&) const {
  const broker::PausedLayers::Reply paused = ask(broker::PausedLayers{});
  return {paused.id, paused.layers.take(),
          [this, id = paused.id](const std::vector<store::TaskWrite>& writes, int bytes) {
            ask(broker::WriteInTask{id, sealed_file("writes", store::to_text(writes)), bytes});
          }};
}

std::unique_ptr<protocol::Snapshot> RemoteBroker::take_snapshot(protocol::RunRequest request,
                                                                int secrets) const {
  const auto release = [this] {
    try {
      ask(broker::ReleaseSnapshot{});
    } catch (const Error&) {
      return;  // The monitor has gone, and the snapshot with it.
    }
  };
  return std::make_unique<protocol::Snapshot>(
      ask(broker::TakeSnapshot{std::move(request), secrets}).content, release);
}

std::string RemoteBroker::keep_image_folder(const store::Store&, const std::string& digest,
                                            const std::string& folder, const Caller&) const {
  return ask(broker::ImageFolder{digest, folder}).content;
}

store::Fetched RemoteBroker::fetch_from_live_task(const store::TaskRecord& record,
                                                  const std::string& path) const {
  const broker::Fetch::Reply reply = ask(broker::Fetch{record.id(), path});
  return {reply.bytes.take(), reply.is_listing};
}

void RemoteBroker::put_in_live_task(const store::TaskRecord& record, const std::string& path,
                                    int bytes) const {
  ask(broker::Put{record.id(), path, bytes});
}

}  // namespace stockade::engine

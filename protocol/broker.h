#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.h"
#include "protocol/control.h"
#include "protocol/message.h"

// Everything that a confined worker of the service, or a user whom the launcher has admitted, can
// ask of a monitor, which runs as root. The monitor answers each request with the request's Reply,
// or with a failure. A task's id must name a task that the caller may see.
namespace stockade::protocol::broker {

// The replies.

struct Done {
  static constexpr std::string_view kType = "done";
};

template <typename Content>
struct DoneWith {
  static constexpr std::string_view kType = "done";
  Content content;
};

// Requests about the queue, which only a worker may make.

// Returns the id that an idempotency key gives for this caller.
struct TaskId {
  static constexpr std::string_view kType = "task_id";
  using Reply = DoneWith<std::string>;
  std::string key;
};

// Queues a task. Returns false if the key's task had been accepted already.
struct Accept {
  static constexpr std::string_view kType = "accept";
  using Reply = DoneWith<bool>;
  std::string key;
  std::string created;
  std::string request_digest;
  AttachedFd request;  // JSON.
};

// Tells the launcher that a task has left the queue without starting.
struct Withdrawn {
  static constexpr std::string_view kType = "withdrawn";
  using Reply = Done;
  std::string id;
};

// Returns the path of the empty directory that serves tasks that name no workspace.
struct EmptyWorkspace {
  static constexpr std::string_view kType = "workspace";
  using Reply = DoneWith<std::string>;
};

// Requests about the state directory. Each descriptor must be one that the monitor opened.

// Opens a file for reading.
struct Open {
  static constexpr std::string_view kType = "open";
  using Reply = DoneWith<AttachedFd>;
  std::string path;
  int flags;
  std::optional<AttachedFd> directory;  // By default, the state directory.
};

// Returns an extended attribute that only root can read, if the file has it.
struct ReadXattr {
  static constexpr std::string_view kType = "read_xattr";
  using Reply = DoneWith<std::optional<std::string>>;
  std::string name;
  AttachedFd file;
};

// Replaces a file of the state directory.
struct Replace {
  static constexpr std::string_view kType = "replace";
  using Reply = Done;
  std::string name;
  AttachedFd directory;
  AttachedFd bytes;
};

// Removes an entry of the state directory.
struct Remove {
  static constexpr std::string_view kType = "remove";
  using Reply = Done;
  std::string name;
  AttachedFd directory;
};

// Returns the public half of the key that seals journals.
struct PublicKey {
  static constexpr std::string_view kType = "public_key";
  using Reply = DoneWith<std::string>;
};

// Returns the path of the stored copy of a folder of an image.
struct ImageFolder {
  static constexpr std::string_view kType = "image_folder";
  using Reply = DoneWith<std::string>;
  std::string digest;
  std::string folder;
};

// Requests about the operator's settings. Only a worker may make them, within its caller's
// protocol::Sources.

struct OpenSetting {
  static constexpr std::string_view kType = "setting";
  using Reply = DoneWith<AttachedFd>;
  std::string path;
};

// Runs a command of config.toml's, and returns the secret that it prints.
struct RunForSecret {
  static constexpr std::string_view kType = "secret";
  using Reply = DoneWith<std::string>;
  std::string command;
};

// Requests about tasks.

// As request::Run, after vetting. Returns the channel to the new supervisor.
struct Start {
  static constexpr std::string_view kType = "start";
  using Reply = DoneWith<AttachedFd>;
  RunRequest request;
  AttachedFds files;
};

// After a Start with RunRequest::pauses, returns the paused task's layers. The steps of a sync then
// apply to that task.
struct PausedLayers {
  static constexpr std::string_view kType = "paused_layers";
  struct Reply {
    static constexpr std::string_view kType = "done";
    std::string id;
    AttachedFd layers;
  };
};

// The steps of a sync, as in engine::Broker. The monitor keeps the snapshot, and returns its id.
struct TakeSnapshot {
  static constexpr std::string_view kType = "take_snapshot";
  using Reply = DoneWith<std::string>;
  RunRequest request;
  AttachedFd secrets;
};

struct ReleaseSnapshot {
  static constexpr std::string_view kType = "release_snapshot";
  using Reply = Done;
};

struct WriteInTask {
  static constexpr std::string_view kType = "write_in_task";
  using Reply = Done;
  std::string id;
  AttachedFd writes;
  AttachedFd bytes;
};

struct SetSyncedBase {
  static constexpr std::string_view kType = "set_synced_base";
  using Reply = Done;
  std::string id;
};

// Cleans up after supervisors that died. Returns the failures, if the caller may see them.
struct Sweep {
  static constexpr std::string_view kType = "sweep";
  using Reply = DoneWith<std::vector<std::string>>;
  std::optional<std::string> unclaimed_id;  // A task whose claim was lost in a crash of the host.
};

// Has a supervisor migrate an ended task of an earlier format.
struct Migrate {
  static constexpr std::string_view kType = "migrate";
  using Reply = Done;
  std::string id;
};

// Returns a connection to the task's control socket. Fails with ECONNREFUSED if it is not running.
struct Connect {
  static constexpr std::string_view kType = "connect";
  using Reply = DoneWith<AttachedFd>;
  std::string id;
};

// Freezes a task until the reply's connection is closed.
struct Freeze {
  static constexpr std::string_view kType = "freeze";
  struct Reply {  // Empty if the task is not running.
    static constexpr std::string_view kType = "done";
    std::optional<AttachedFd> connection;
    std::optional<AttachedFd> layers;
  };
  std::string id;
};

// Reads a file, or lists a directory, in a live task.
struct Fetch {
  static constexpr std::string_view kType = "fetch";
  struct Reply {
    static constexpr std::string_view kType = "done";
    bool is_listing;
    AttachedFd bytes;
  };
  std::string id;
  std::string path;
};

// Writes a file in a live task.
struct Put {
  static constexpr std::string_view kType = "put";
  using Reply = Done;
  std::string id;
  std::string path;
  AttachedFd bytes;
};

// Adds an apply or an undo to an ended task's signed journal.
struct RecordMerge {
  static constexpr std::string_view kType = "applied";
  using Reply = Done;
  std::string id;
  std::string event;
  std::string branch;
  int64_t turn;
  AttachedFd paths;  // A JSON list.
};

// Removes an ended task. Returns an optional<store::Removed>, in the form of base/plain.h.
struct RemoveTask {
  static constexpr std::string_view kType = "remove_task";
  using Reply = DoneWith<Value>;
  std::string id;
  bool gives_up_apply = false;  // It counts only for an admitted user.
};

// Requests that only an admitted user may make. Each does what engine::Broker's method of that name
// does. A Value is that method's result, in the form of base/plain.h.

struct TreeSize {
  static constexpr std::string_view kType = "tree_size";
  using Reply = DoneWith<uint64_t>;
  AttachedFd directory;
};

struct TakeNotices {
  static constexpr std::string_view kType = "take_notices";
  using Reply = DoneWith<std::string>;
};

struct MakeCheckpoint {
  static constexpr std::string_view kType = "make_checkpoint";
  using Reply = DoneWith<Value>;
  std::string id;
  int64_t turn;  // 0 for the task as it is now.
  bool is_live;  // The task must then be frozen through this monitor.
  std::vector<std::string> revoked;
};

struct CollectGarbage {
  static constexpr std::string_view kType = "collect_garbage";
  using Reply = DoneWith<Value>;
  RetentionLimits limits;
  bool even_unapplied;
};

struct CopyFromLiveTask {
  static constexpr std::string_view kType = "copy_from_live_task";
  using Reply = DoneWith<std::vector<std::string>>;
  std::string id;
  std::string path;
  std::string name;
  AttachedFd parent;
};

struct CopyToLiveTask {
  static constexpr std::string_view kType = "copy_to_live_task";
  using Reply = DoneWith<std::vector<std::string>>;
  std::string id;
  std::string path;
  std::string name;
  AttachedFd source;
};

struct KeepImageDraft {
  static constexpr std::string_view kType = "keep_image_draft";
  using Reply = DoneWith<std::string>;
  AttachedFd config;
};

struct ReleaseImageLayers {
  static constexpr std::string_view kType = "release_image_layers";
  using Reply = Done;
};

}  // namespace stockade::protocol::broker

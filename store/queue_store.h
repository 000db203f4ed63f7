#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/result.h"
#include "store/store.h"

namespace stockade::store {

// A request for a task that the service has accepted. The entry is kept as long as the task is, and
// records which caller owns the task.
struct QueueEntry {
  std::string id;  // The id that the task has, or will have.
  std::string caller;
  std::string created;
  Value request;               // The request, with its harness named by digest.
  std::string request_digest;  // The digest of the request as the caller sent it.

  // Returns the result that is shown for the task until it starts.
  Result queued() const;
};

// Tells the launcher that an entry has been queued, or has ended unstarted.
struct QueueEvent {
  std::string id;
  std::string caller;  // Empty if the entry has ended unstarted.
};

// The service's durable queue. Its directory holds tickets/CALLER/ID, which is a QueueEntry;
// queue/ID, a hard link to that entry while the task has not ended; and unstarted/ID, the result of
// a request that ended without a task.
class QueueStore {
 public:
  // `name` is the queue's directory within the store. `store` must outlive this object.
  QueueStore(const Store& store, std::string name) : store_(store), name_(std::move(name)) {}
  // Makes the directory and the salt for id_for(). Call it before the first use of a queue.
  void prepare() const;

  static bool is_id(const std::string& text);
  // Returns the task id for a caller's idempotency key. The same key always gives the same id, and
  // no other caller can guess it.
  std::string id_for(const std::string& caller, const std::string& key) const;
  // Stores and queues the entry, which is on the disk on return. Returns false, and stores nothing,
  // if the caller has an entry with that id already.
  bool accept(const QueueEntry& queue_entry) const;
  // Returns whether the caller owns the task.
  bool has(const std::string& caller, const std::string& id) const;
  std::optional<QueueEntry> find(const std::string& caller, const std::string& id) const;
  std::optional<QueueEntry> find_anybodys(const std::string& id) const;
  std::vector<std::string> callers() const;
  // Returns the time of creation and the id of each of the caller's entries, in no order.
  std::vector<std::pair<std::string, std::string>> times_and_ids(const std::string& caller) const;

  // Returns the ids of the entries whose tasks have not ended, in no order.
  std::vector<std::string> queue() const;
  bool is_queued(const std::string& id) const;
  // Opens and locks a queued entry. Hold the lock to start the task, or to end it unstarted.
  // Returns an empty Fd if the entry has left the queue.
  Fd hold(const std::string& id) const;
  static QueueEntry read(int file);  // Reads the file that hold() returned.
  void dequeue(const std::string& id) const;
  // Records why the entry's task will never start, and dequeues the entry.
  void end_unstarted(const QueueEntry& queue_entry, Status status, const Error& error) const;
  // Returns what end_unstarted() recorded, if anything.
  std::optional<Result> unstarted(const std::string& id) const;
  // Removes that record. Returns false if there is none, or if the entry is still queued.
  bool forget_unstarted(const std::string& id) const;

  // Writes a QueueEvent to the launcher's pipe.
  static void announce(int pipe, const std::string& id, const std::string& caller = {});
  // Returns the events that are in the pipe now. The pipe must be non-blocking.
  static std::vector<QueueEvent> read_events(int pipe);

  // Removes the entries that are over a day old and whose tasks and applies are gone.
  void prune() const;

 private:
  const FileAccess& access() const { return store_.access(); }
  Fd directory(const std::string& path) const {
    return store_.directory((name_ + "/" + path).c_str());
  }

  const Store& store_;
  std::string name_;
};

}  // namespace stockade::store

#pragma once

#include "store/result.h"
#include "store/store.h"

namespace stockade::store {

// An accepted request for a task. It is kept as long as the task is, and says whose that is.
struct QueueEntry {
  std::string id;
  std::string caller;
  std::string created;
  Value request;               // With its harness named by digest.
  std::string request_digest;  // Of the request as it came.

  Result queued() const;
};

// The service's files: tickets/CALLER/ID; queue/ID, a link to the ticket while its task has not
// ended; and unstarted/ID, the result of one that ended with no task.
class QueueStore {
 public:
  // `name` is its directory, within the store.
  QueueStore(const Store& store, std::string name) : store_(store), name_(std::move(name)) {}
  void prepare() const;  // Before its first use.

  static bool is_id(const std::string& text);
  // The same for the same key, and not to be guessed.
  std::string id_for(const std::string& caller, const std::string& key) const;
  // On the disk when it returns. False if that id has a ticket already.
  bool accept(const QueueEntry& queue_entry) const;
  bool has(const std::string& caller, const std::string& id) const;
  std::optional<QueueEntry> find(const std::string& caller, const std::string& id) const;
  std::optional<QueueEntry> find_anybodys(const std::string& id) const;
  std::vector<std::string> callers() const;
  std::vector<std::pair<std::string, std::string>> times_and_ids(const std::string& caller) const;

  std::vector<std::string> queue() const;
  bool is_queued(const std::string& id) const;
  // Held to start its task, or to end it unstarted. Empty if it has left the queue.
  Fd hold(const std::string& id) const;
  static QueueEntry read(int file);
  void dequeue(const std::string& id) const;
  void end_unstarted(const QueueEntry& queue_entry, Status status, const Error& error) const;
  std::optional<Result> unstarted(const std::string& id) const;
  bool forget_unstarted(const std::string& id) const;  // False if it is no such task.

  // A line for the launcher: the ticket has come, or with no caller, has gone unstarted.
  static void announce(int news, const std::string& id, const std::string& caller = {});

  // Drops the tickets of a day's age whose tasks are gone.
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

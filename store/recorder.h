#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "store/task_record.h"

namespace stockade::store {

// Writes the record of one run of a task: the journal, and the result that follows from it. Every
// change of a task's status goes through move_to(). The TaskRecord must outlive the Recorder.
class Recorder {
 public:
  // Begins a journal with a "created" event that also holds `fields`. The status is then kQueued.
  Recorder(const TaskRecord& record, Result result, Object fields);
  // Takes over the journal of a supervisor that died.
  explicit Recorder(const TaskRecord& record);

  const Result& result() const { return result_; }
  bool is_sealed() const { return journal_.is_sealed(); }
  size_t torn_bytes() const { return journal_.torn_bytes(); }  // See Journal::torn_bytes().

  // Appends an event to the journal.
  void note(std::string_view type, Object fields) { journal_.append(type, std::move(fields)); }
  // Journals the new result. Throws if may_move() forbids the change of status.
  void move_to(Result result);

  // Writes the change list, seals the journal and saves the result. Nothing may be writing the
  // task's files any more. `complete` is false if events may be missing. `state` is the state
  // directory, which holds the signing key.
  void close(const std::string& state, bool complete);
  void sync() const { journal_.sync(); }

 private:
  using Walk = std::function<Value(const std::function<Value()>&)>;
  void store_changes(const Walk& walk);

  const TaskRecord& record_;
  Journal journal_;
  Result result_;
};

}  // namespace stockade::store

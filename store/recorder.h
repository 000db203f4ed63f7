#pragma once

#include <string>

#include "store/task_record.h"

namespace stockade::store {

// Writes the record of one run of a task: its journal, and the result that follows from it.
class Recorder {
 public:
  // Begins a journal with a "created" event that also has `fields`. The task is then queued.
  Recorder(const TaskRecord& record, Result result, Object fields);
  // Takes over from a supervisor that died.
  explicit Recorder(const TaskRecord& record);

  const Result& result() const { return result_; }
  bool is_sealed() const { return journal_.is_sealed(); }
  size_t torn_bytes() const { return journal_.torn_bytes(); }

  void note(std::string_view type, Object fields) { journal_.append(type, std::move(fields)); }
  // Throws if the table of states has no such move.
  void move_to(Result result);

  // Makes the change list and seals. Nothing may be writing the task's files any more.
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

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "store/task_record.h"

// A task's turns: its files as they stood when each of its model calls was sent. They are lines of
// one log in the task's directory, and each lists only the stacks that have changed since the last.
namespace stockade::store {

// Holds the log, and none of the names that a task's files/ has.
inline constexpr const char* kTurnsDirectory = "turns";

// The start of a conversation's file, which only ever grows.
struct ConversationPrefix {
  uint64_t size = 0;
  std::string digest;  // Of its last bytes. It shows if a crash has cut the file since.

  static ConversationPrefix of(int files);  // All of the file, as it is now.
};

struct Turn {
  int64_t number = 0;     // Counts the task's model calls from 1, through all of its runs.
  Definition definition;  // Of the run that made the call, with stacks that show the turn's files.
  Layers loose;           // The files that are in no stack, less the conversation.
  ConversationPrefix conversation;
};

// Counts the model calls in all of the task's journals.
int64_t count_model_calls(const TaskRecord& record);

// Stores a turn of a live task, which must be frozen. Returns the layers of each of its stacks, by
// name. `previous` is what the last successful call of this run returned, or null.
Value keep_turn(const TaskRecord& record, int files, int64_t number,
                const ConversationPrefix& conversation, const Value& previous);

// Calls `take` with each turn that was kept, oldest first.
void for_each_turn(const TaskRecord& record, const std::function<void(const Turn&)>& take);
// Returns the task as it was at that turn, or nothing if the turn was not kept.
std::optional<TaskRecord> open_turn(const TaskRecord& record, int64_t number);
std::set<std::string> layers_of_turns(const TaskRecord& record);

// Copies the files that were in no stack at `record`'s turn. `files` are the task's present ones.
// A private file that was opened after the turn still counts as opened.
void copy_loose_files_of_turn(const TaskRecord& record, int files, int to);

}  // namespace stockade::store

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "base/os/event_loop.h"
#include "store/file_use.h"
#include "store/result.h"

namespace stockade::supervisor {

// Writes an event to the journal.
using Note = std::function<void(std::string_view type, Object fields)>;
using TaskPid = std::optional<pid_t>;  // As the task sees it; empty if that is not known.

// The audit's part of the journal. It writes each thing once, within bounds on memory and disk that
// each kind has to itself, so that a flood of one hides none of another.
class AuditLog {
 public:
  AuditLog(EventLoop& loop, Note note);

  // These three are batched for a few milliseconds, so that several share a line of the journal.
  void file(std::string path, store::use::Bits bits, TaskPid pid);
  void uncertain_file(std::string path, store::use::Bits bits);  // Perhaps it was not the task.
  void failure(std::string path, int error, TaskPid pid);
  struct Lineage {
    TaskPid pid;
    TaskPid parent;
    TaskPid started_by;
  };
  // Written at once. Throws if that fails, so that no program runs unrecorded.
  void program(const std::string& path, std::vector<std::string> argv, const Lineage& lineage);
  void denial(const store::Denial& denial, TaskPid pid);
  void note(std::string_view type, Object fields);
  // Records that the audit has missed events, or with 0 that it may.
  void lose(const std::string& reason, uint64_t events = 1);

  void flush();
  // Writes the audit's last event. Each loss becomes a warning in `result`.
  void close(store::Result& result);

 private:
  // A use of a file is written again when more is known of who made it.
  enum Attribution : uint8_t { kAnyone, kTask, kProcess };
  using Known = std::array<store::use::Bits, kProcess + 1>;

  // What has been written, by a keyed hash, so that its size does not depend on the task's names.
  class Seen {
   public:
    Seen(size_t most_entries, uint64_t most_bytes);
    // Returns the entry of `key`, or null if the key is new and there is no room.
    Known* find(std::string_view key);

   private:
    std::string secret_;
    std::unordered_map<uint64_t, Known> entries_;
    size_t most_entries_;
    uint64_t bytes_left_;
  };

  void add_file(std::string path, store::use::Bits bits, Attribution attribution, TaskPid pid);
  bool is_new(Seen& seen, const std::string& key, const char* kind);
  void add(Value::Array& batch, Object entry);

  Note note_;
  Timer timer_;
  Seen files_{2'000'000, 256 << 20};
  Seen failures_{200'000, 32 << 20};
  Seen denials_{10'000, 8 << 20};
  Value::Array new_files_;
  Value::Array new_failures_;
  uint64_t programs_ = 0;
  uint64_t program_bytes_ = 0;
  std::map<std::string, uint64_t> losses_;
};

}  // namespace stockade::supervisor

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "base/value.h"
#include "store/journal/signing.h"

namespace stockade::store {

inline constexpr int kJournalFormat = 1;
inline constexpr const char* kJournalFile = "journal.jsonl";
// The subdirectory for the journals of a task's earlier runs, and of later acts such as an apply.
inline constexpr const char* kOtherJournals = "journals";

// Appends events to a file of JSON lines. Each event holds the hash of the line before it, and a
// signed seal ends the file. An event is one write, so SIGKILL cannot lose an event once append()
// has returned.
class Journal {
 public:
  // Begins a new file. Disk space is reserved, so that the journal can be sealed on a full disk.
  static Journal create(int directory, const std::string& name, const std::string& task_id);
  // Opens a journal that another process wrote. A half-written last line is cut off.
  static Journal reopen(int directory, const std::string& name, const std::string& task_id);

  void append(std::string_view type, Object fields = {});
  // Appends a signed event, for a journal that must be trusted before it has a seal.
  void append_signed(const SigningKey& key, std::string_view type, Object fields);
  // Appends the final event. `complete` is false if events may be missing. `digests` names the
  // other files that the seal vouches for.
  void seal(const SigningKey& key, bool complete, Object digests);
  void sync() const;

  bool is_sealed() const { return is_sealed_; }
  const std::string& last_hash() const { return last_hash_; }
  size_t torn_bytes() const { return torn_bytes_; }  // The size of the line that reopen() cut off.

 private:
  Journal(Fd file, std::string task_id);
  Object event(std::string_view type, Object fields) const;
  void write_line(const std::string& line);

  Fd file_;
  std::string task_id_;
  uint64_t count_ = 0;
  off_t size_ = 0;
  off_t reserved_at_ = 0;
  std::string last_hash_;
  size_t torn_bytes_ = 0;
  bool is_sealed_ = false;
};

// Returns the "prev" of a journal's first event.
std::string no_previous_hash();

// Returns the paths of all the journals within a task's directory. The current journal is last.
std::vector<std::string> journal_files(int directory,
                                       const FileAccess& access = FileAccess::direct());

// Returns whether a journal's line is an event of that type, without parsing the line. This relies
// on the event's own "type" being the first in the line.
bool is_event(std::string_view line, std::string_view type);

}  // namespace stockade::store

#pragma once

#include <functional>
#include <string>

#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "base/value.h"
#include "store/journal/signing.h"

namespace stockade::store {

inline constexpr int kJournalFormat = 1;
inline constexpr const char* kJournalFile = "journal.jsonl";
// Earlier runs of a resumed task, and later acts such as apply.
inline constexpr const char* kOtherJournals = "journals";

// Appends hash-chained events. Each is one write, so SIGKILL loses none that was acknowledged.
class Journal {
 public:
  // Begins a new file, with room set aside for its ending.
  static Journal create(int directory, const std::string& name, const std::string& task_id);
  // Carries on one whose writer died. A torn last line is cut off, and counted.
  static Journal reopen(int directory, const std::string& name, const std::string& task_id);

  void append(std::string_view type, Object fields = {});
  // For a journal that must be trusted before it has a seal.
  void append_signed(const SigningKey& key, std::string_view type, Object fields);
  // `digests` are of what else the seal vouches for.
  void seal(const SigningKey& key, bool complete, Object digests);
  void sync() const;

  bool is_sealed() const { return is_sealed_; }
  const std::string& last_hash() const { return last_hash_; }
  size_t torn_bytes() const { return torn_bytes_; }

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

// What the first event has as "prev".
std::string no_previous_hash();

// Those of a task's directory, the current one last.
std::vector<std::string> journal_files(int directory,
                                       const FileAccess& access = FileAccess::direct());

// Without parsing it. The first "type" of a line is the event's own.
bool is_event(std::string_view line, std::string_view type);

}  // namespace stockade::store

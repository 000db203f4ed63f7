#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "store/definition.h"
#include "store/journal/journal.h"
#include "store/result.h"

namespace stockade::store {

struct Change;
class LayerStore;
struct Turn;

// The files in a task's directory.
inline constexpr const char* kDefinitionFile = "task.json";
inline constexpr const char* kStdoutLog = "stdout.log";
inline constexpr const char* kStderrLog = "stderr.log";
inline constexpr const char* kChangeList = "changes.jsonl";
inline constexpr const char* kHarnessSnapshot = "harness.jsonl";
// The files whose digests a journal's seal holds.
inline constexpr std::array kAttachments = {kChangeList, kStdoutLog, kStderrLog, kHarnessSnapshot};

// An open handle on one task's directory, with its definition, result, journals and layers. Store
// makes and finds these.
class TaskRecord {
 public:
  TaskRecord(std::string state, std::string id, Fd directory, const FileAccess& access)
      : state_(std::move(state)),
        id_(std::move(id)),
        directory_(std::move(directory)),
        access_(&access) {}

  const std::string& id() const { return id_; }
  const std::string& state() const { return state_; }  // The state directory's path.
  int fd() const { return directory_.get(); }
  const FileAccess& access() const { return *access_; }
  LayerStore layer_store() const;

  // Returns the task as it was at one of its turns. That record is only for reading. Its
  // definition(), layers() and changes() are the turn's, and all else is the task's.
  TaskRecord at(const Turn& turn) const;
  TaskRecord present() const;                       // The task as it is now.
  const Turn* turn() const { return turn_.get(); }  // Null unless at() made this record.
  std::string name() const;                         // The id, or for a turn ID@N.

  // Each reads a file of the task's directory, such as kStdoutLog.
  Fd open(const std::string& name) const;
  Fd open_if_present(const std::string& name) const;
  std::string read(const std::string& name, size_t limit = SIZE_MAX) const;
  std::optional<std::string> read_if_present(const std::string& name) const;

  // Returns whether the task has a definition. A directory without one is left over from a creation
  // or a removal that was cut short.
  bool is_whole() const;
  Definition definition() const;
  void save(const Definition& definition) const;
  void save_durably(const Definition& definition) const;
  // Removes the definition, which is the first step of removing the task. This works on a full
  // disk.
  void remove_definition() const;

  // Reads result.json, which a sealed task has so that listing is quick. Without that file, it
  // returns journalled_result().
  Result result() const;
  // Returns the result in the journal's last transition.
  Result journalled_result() const;
  // Writes result.json. On a full disk it removes the file instead.
  void save(const Result& result) const;
  void forget_result() const;

  // Opens the directory that holds the task's upper layers. A turn's has none.
  Fd layers() const;
  // Returns whether the disk image of a --disk task still exists. If so, the image has newer files
  // than layers() has.
  bool has_disk_image() const;
  // Returns the sealed change list, or compares the files anew if no list could be stored.
  std::vector<Change> changes() const;

  // Returns the time at which the last of the task's changes was applied, if all have been.
  std::optional<int64_t> applied_at() const;
  void set_applied(std::optional<int64_t> time) const;

  // Moves the sealed journal aside to make room for a new run's. Returns the hash of its seal.
  std::string retire_journal() const;
  // Records something done to an ended task, such as an apply. The event goes in a new sealed
  // journal, which cites the task's seal.
  void record_after_seal(const SigningKey& key, std::string_view type, Object fields) const;

 private:
  std::string next_journal_name() const;

  std::string state_;
  std::string id_;
  Fd directory_;
  const FileAccess* access_;
  std::shared_ptr<const Turn> turn_;
};

}  // namespace stockade::store

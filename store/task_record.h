#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "store/definition.h"
#include "store/files/changes.h"
#include "store/journal/journal.h"
#include "store/result.h"

namespace stockade::store {

inline constexpr const char* kDefinitionFile = "task.json";
inline constexpr const char* kStdoutLog = "stdout.log";
inline constexpr const char* kStderrLog = "stderr.log";
inline constexpr const char* kChangeList = "changes.jsonl";
inline constexpr const char* kHarnessSnapshot = "harness.jsonl";
inline constexpr const char* kControlSocket = "control";
// What a seal vouches for, beside the events.
inline constexpr std::array kAttachments = {kChangeList, kStdoutLog, kStderrLog, kHarnessSnapshot};

// A task's directory.
class TaskRecord {
 public:
  TaskRecord(std::string id, Fd directory, const FileAccess& access = FileAccess::direct())
      : id_(std::move(id)), directory_(std::move(directory)), access_(&access) {}

  const std::string& id() const { return id_; }
  int fd() const { return directory_.get(); }
  const FileAccess& access() const { return *access_; }

  // Each reads a file of the task's directory, such as kStdoutLog.
  Fd open(const std::string& name) const;
  Fd open_if_present(const std::string& name) const;
  std::string read(const std::string& name, size_t limit = SIZE_MAX) const;
  std::optional<std::string> read_if_present(const std::string& name) const;

  // A directory without a definition is one whose making or removal was cut short.
  bool is_whole() const;
  Definition definition() const;
  void save(const Definition& definition) const;
  // Makes it not whole, which needs no free space.
  void disown() const;

  // From result.json, which a sealed task has so that listing is quick; else from the journal.
  Result result() const;
  Result journalled_result() const;
  void save(const Result& result) const;
  void forget_result() const;

  Fd layers() const;
  // The image of a --disk is still there, with newer files than layers() has.
  bool has_disk_image() const;
  // The sealed list; or a new one, if none could be stored.
  Changes changes() const;

  // When all of its changes were applied, if they were.
  std::optional<int64_t> applied_at() const;
  void set_applied(std::optional<int64_t> time) const;

  // Moves the sealed journal aside for a new run's, and returns the hash of its seal.
  std::string retire_journal() const;
  // Writes a sealed journal of one later act, which cites the task's seal.
  void record_act(const SigningKey& key, std::string_view type, Object fields) const;

 private:
  std::string next_journal_name() const;

  std::string id_;
  Fd directory_;
  const FileAccess* access_;
};

}  // namespace stockade::store

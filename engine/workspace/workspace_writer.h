#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/workspace/access.h"
#include "engine/workspace/conflicts.h"

namespace stockade::engine {

// With a task's id, the name of its staging directory at the top of a workspace.
inline constexpr std::string_view kStagingPrefix = ".stockade-apply-";

// Thrown when a path has changed on the host since it was compared.
struct ChangedDuringApply {
  std::string path;
};

// Writes a comparison's pending changes to the host, with the caller's rights. Call stage(),
// commit() and finish() in order. Until finish(), what is replaced or deleted is kept in the
// staging directory, and undo() puts it back.
class WorkspaceWriter {
 public:
  struct Step {
    const Review::Item* item;
    std::optional<struct stat> present;      // What it replaces or removes.
    std::optional<store::Content> original;  // The same, with its digest; known after stage().
    const Step* model = nullptr;             // Its `present` says who may use the new file.
    struct stat staged{};

    const store::Change& change() const { return item->change; }
    bool is_on_directory() const { return present && S_ISDIR(present->st_mode); }
    bool needs_new_entry() const;
  };

  // `before_each_step` may throw, to stop the work.
  WorkspaceWriter(const Review& review, const Comparison& comparison, const std::string& task_id,
                  AccessCopier& copier, std::function<void()> before_each_step);

  const std::vector<Step>& steps() const { return steps_; }
  std::optional<struct stat> status_on_host(const store::Change& change) const;

  // Whether an apply of format 1 left a staged file for the item. It may be the only copy.
  bool has_leftover(const Review::Item& item) const;

  // Makes every new file and directory, and holds each against its digest. No path changes yet.
  void stage();
  void commit();
  void finish();
  // Throws if a path cannot be put back, or has been edited since. The staging directory then
  // stays.
  void undo();
  // With all that earlier applies of the task left in it.
  void remove_staging() const;

 private:
  Fd parent_of(const Step& step) const;
  int staging_for(const Step& step);
  std::string staged_name(const Step& step) const;

  void read_originals();
  void find_models();
  const Step* source_of_edited_move(const Step& step,
                                    const std::map<std::string, const Step*>& deleted) const;
  Fd open_source(const Step& step, std::optional<store::Node>& node) const;
  void stage(Step& step);
  void make_entry(const Step& step, const std::function<int(int, const char*)>& make);
  void set_access(const Step& step);

  void expect_unchanged(const Step& step) const;
  void put(const Step& step);
  void take_away(const Step& step);
  void replace_directory(const Step& step);
  void remove_directory_for_now(const Step& step);
  void change_mode(const Step& step);
  void remove_attempt() const;
  void sync() const;

  const Review& review_;
  const Caller& caller_;
  AccessCopier& copier_;
  std::function<void()> before_each_step_;
  std::string staging_name_;
  std::string attempt_name_;  // This apply's own directory within that one.
  std::vector<Fd> roots_;
  std::vector<Fd> attempts_;  // For each root; made on first use.
  std::vector<Step> steps_;
  std::vector<std::function<void()>> undo_log_;
};

}  // namespace stockade::engine

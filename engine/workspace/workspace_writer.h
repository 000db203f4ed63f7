#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/workspace/access.h"
#include "engine/workspace/apply_plan.h"

namespace stockade::engine {

// This and a task's id make the name of the staging directory, at the top of a workspace.
inline constexpr std::string_view kStagingPrefix = ".stockade-apply-";

// Thrown when a path has changed on the host since it was compared.
struct ChangedDuringApply {
  std::string path;
};

// Carries out a plan's writes on the host, with the caller's rights. Call stage(),
// commit() and finish() in order. Until finish(), what is replaced or deleted is kept in the
// staging directory, and undo() puts it back.
class WorkspaceWriter {
 public:
  struct Step : ApplyPlan::Write {
    const Step* model = nullptr;  // The new file gets the access of `model->present`.
    struct stat staged{};

    const store::Change& change() const { return item->change; }
    bool is_on_directory() const { return present && S_ISDIR(present->st_mode); }
    bool needs_new_entry() const;
  };

  // `before_each_step` may throw, to stop the work.
  WorkspaceWriter(const ChangeSet& changes, const ApplyPlan& plan, const std::string& task_id,
                  AccessCopier& copier, std::function<void()> before_each_step);

  const std::vector<Step>& steps() const { return steps_; }

  // Whether an apply under format 1 of the state left a staged file for the item. That file may be
  // the only copy.
  bool has_leftover(const ChangeSet::Item& item) const;

  // Makes every new file and directory in the staging directory, and checks each against its
  // digest. No path of the workspace changes yet.
  void stage();
  // Renames the staged entries into place, calls `then`, and waits for the disk. Throws
  // ChangedDuringApply if the host changed meanwhile.
  void commit(const std::function<void()>& then);
  // Removes emptied directories, sets final modes and discards what undo() would need.
  void finish();
  // Throws if a path cannot be put back, or has been edited since. The staging directory then
  // stays.
  void undo();
  // Removes the staging directory, with all that earlier applies of the task left in it.
  void remove_staging() const;

 private:
  std::optional<struct stat> status_on_host(const store::Change& change) const;
  Fd parent_of(const Step& step) const;
  int staging_for(const Step& step);
  std::string staged_name(const Step& step) const;

  std::map<std::string, const Step*> index_deleted_files() const;
  void find_models();
  const Step* source_of_edited_move(const Step& step,
                                    const std::map<std::string, const Step*>& deleted) const;
  Fd open_source(const Step& step, std::optional<store::Node>& node) const;
  void stage(Step& step);
  std::string stage_from_task(const Step& step);
  std::string stage_merged(const Step& step);
  Fd make_file(const Step& step);
  void make_link(const Step& step, const std::string& target);
  void make_entry(const Step& step, const std::function<int(int, const char*)>& make);
  void set_access(const Step& step);

  void expect_unchanged(const Step& step) const;
  void put(const Step& step);
  void remove_file(const Step& step);
  void replace_directory(const Step& step);
  void remove_directory_undoably(const Step& step);
  void change_mode(const Step& step);
  void remove_attempt() const;
  void sync() const;

  const ChangeSet& changes_;
  const Caller& caller_;
  AccessCopier& copier_;
  std::function<void()> before_each_step_;
  std::string staging_name_;
  std::string attempt_name_;  // This apply's directory within the staging directory.
  std::vector<Fd> roots_;
  std::vector<Fd> attempts_;  // That directory in each root, made on first use.
  std::vector<Step> steps_;
  std::map<std::pair<dev_t, ino_t>, const Step*> linked_;  // The first step for each source file.
  std::vector<std::function<void()>> undo_log_;
};

}  // namespace stockade::engine

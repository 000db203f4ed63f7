#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/workspace/apply_plan.h"
#include "engine/workspace/git_listing.h"
#include "store/files/base_files.h"

namespace stockade::engine {

// What the host has changed since a task's base, as changes to merge into that task. The source is
// a snapshot of the host, and the target is the task, which may not run meanwhile.
// `layers` is the directory of its upper layers. Both records must outlive this object.
class HostWork : public ChangeSet {
 public:
  HostWork(const Context& context, const store::TaskRecord& task, int layers,
           const store::TaskRecord& snapshot);

  const store::View& base_view(const store::Change& change) const override {
    return base_.view(change.root);
  }
  bool may_write_in(const store::Node&) const override { return true; }  // The writer finds out.
  std::optional<std::string> bytes_of(const store::Content& content) const override;
  std::optional<IgnoredPaths> ignored_in_base() const override;

  // Writes nothing. Where both sides have changed an ignored file or a setting of git's, the task
  // keeps its own.
  ApplyPlan plan();
  const std::set<std::string>& kept_by_task() const { return kept_by_task_; }  // Host paths.
  const GitListing& moved_refs() const { return moved_refs_; }

 private:
  void follow_applies();
  bool keep_own_versions();
  void plan_repository(ChangedRepository& repository, GitPlan& git);

  const store::TaskRecord& task_;
  const store::BaseFiles base_;
  const store::GitContext git_context_;
  const store::Baseline baseline_;
  const store::Baseline task_baseline_;
  ChangedRepositories repositories_;
  std::set<std::string> kept_by_task_;
  GitListing moved_refs_;
};

// Returns whether git ignores the path or a directory above it.
bool is_ignored(IgnoredPaths& rules, const std::string& path, bool is_directory);

}  // namespace stockade::engine

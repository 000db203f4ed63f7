#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "engine/git/repository_writer.h"
#include "engine/workspace/workspace_writer.h"
#include "store/store.h"

namespace stockade::engine {

// Blocks the signals that would end the process. They are delivered when this object is destroyed.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  bool has_arrived() const;

 private:
  sigset_t deferred_{};
  sigset_t before_{};
};

// The lock is on the workspace itself. So applies to other workspaces carry on, and an apply from
// another state directory waits too.
Fd lock_workspace(const store::Store& store, const store::Definition& definition);

// Writes a plan's files, indexes and refs as one whole: an error, Ctrl-C or a concurrent edit takes
// back all that was written.
class PlanWriter {
 public:
  struct Hooks {
    std::function<void()> before_staging = [] {};
    std::function<void()> before_writing = [] {};  // No path of the target has changed yet.
    std::function<void()> after_undoing = [] {};
  };

  // `verb` names the operation in messages and reflogs.
  PlanWriter(const ChangeSet& changes, const ApplyPlan& plan, std::string verb,
             const std::string& task_id, AccessCopier& copier);

  const WorkspaceWriter& files() const { return files_; }
  bool has_work() const { return !files_.steps().empty() || !plan_.git.writes_nothing(); }
  // Returns a conflict, with nothing written, if the target changed meanwhile.
  std::vector<Conflict> write(const Hooks& hooks);
  // Runs the steps that follow a write. If one fails, says that the operation is unfinished.
  void finish(const std::function<void()>& rest);

 private:
  void send_objects() const;
  void commit();
  void undo(const Hooks& hooks);
  Error unfinished(const Error& error) const;

  const ChangeSet& changes_;
  const ApplyPlan& plan_;
  std::string verb_;
  std::string task_id_;
  const DeferredSignals signals_;
  WorkspaceWriter files_;
  std::vector<RepositoryWriter> repositories_;
};

}  // namespace stockade::engine

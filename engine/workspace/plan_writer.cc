#include "engine/workspace/plan_writer.h"

#include <algorithm>

namespace stockade::engine {

DeferredSignals::DeferredSignals() {
  sigemptyset(&deferred_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&deferred_, signal);
  }
  check(sigprocmask(SIG_BLOCK, &deferred_, &before_), "mask signals");
}

DeferredSignals::~DeferredSignals() {
  sigprocmask(SIG_SETMASK, &before_, nullptr);
}

bool DeferredSignals::has_arrived() const {
  sigset_t pending;
  sigpending(&pending);
  sigandset(&pending, &pending, &deferred_);
  return sigisemptyset(&pending) == 0;
}

Fd lock_workspace(const store::Store& store, const store::Definition& definition) {
  if (definition.roots.empty()) return {};
  const AsCaller as_caller(definition.caller);
  Fd workspace = store.access().open_real_directory(definition.workspace_source, O_RDONLY);
  store.lock_exclusively(workspace.get(), "another apply to " + definition.workspace_source);
  return workspace;
}

PlanWriter::PlanWriter(const ChangeSet& changes, const ApplyPlan& plan, std::string verb,
                       const std::string& task_id, AccessCopier& copier)
    : changes_(changes),
      plan_(plan),
      verb_(std::move(verb)),
      task_id_(task_id),
      files_(changes, plan, task_id, copier, [this] {
        if (signals_.has_arrived())
          throw Error(format("the {} was interrupted", verb_), "run it again");
      }) {
  for (const RepositoryPlan& one : plan.git.repositories)
    repositories_.emplace_back(one.on_host, one.merge.writes, one.now,
                               format("stockade {} {}", verb_, task_id));
}

std::vector<Conflict> PlanWriter::write(const Hooks& hooks) {
  if (!has_work()) return {};
  try {
    hooks.before_staging();
    send_objects();
    files_.stage();
    hooks.before_writing();
    commit();
  } catch (const ChangedDuringApply& changed) {
    undo(hooks);
    return {{changed.path, format("changed {} during the {}", changes_.wording().place, verb_),
             false, "run it again"}};
  } catch (...) {
    const Error cause = current_error();
    undo(hooks);
    if (signals_.has_arrived())
      changes_.context().notify({format("the {} was interrupted, and nothing was written", verb_)});
    throw cause.at("nothing was written");
  }
  return {};
}

// Only what the new values lead to is sent, and so nothing that is held back.
void PlanWriter::send_objects() const {
  for (const RepositoryPlan& one : plan_.git.repositories) {
    std::set<std::string> wanted = objects_of(one.merge.writes);
    if (!one.merge.merge_head.empty()) wanted.insert(one.merge.merge_head);
    if (one.objects) one.objects->send_objects(wanted, one.known, one.on_host);
  }
}

void PlanWriter::commit() {
  for (size_t index = 0; index < repositories_.size(); ++index) {
    if (const std::string key = repositories_[index].find_changed(); !key.empty())
      throw ChangedDuringApply{plan_.git.repositories[index].location.shown(key)};
  }
  for (RepositoryWriter& repository : repositories_) repository.write_index();
  files_.commit([&] {
    for (RepositoryWriter& repository : repositories_) repository.write_refs();
  });
}

void PlanWriter::undo(const Hooks& hooks) {
  try {
    files_.undo();
    for (RepositoryWriter& repository : repositories_) repository.undo();
    hooks.after_undoing();
  } catch (const Error& error) {
    throw unfinished(error.at("it could not be taken back"));
  }
}

void PlanWriter::finish(const std::function<void()>& rest) {
  try {
    files_.finish();
    // Git would run the user's filters by the task's attributes.
    const auto is_attributes = [](const ApplyPlan::Write& write) {
      return write.item->path.ends_with(".gitattributes");
    };
    for (size_t index = 0; index < repositories_.size(); ++index) {
      if (!plan_.git.repositories[index].merge.merge_head.empty() &&
          std::ranges::none_of(plan_.writes, is_attributes))
        repositories_[index].refresh_index();
    }
    rest();
  } catch (const Error& error) {
    throw unfinished(error);
  }
  if (signals_.has_arrived())
    changes_.context().notify({format("the {} had finished before it was interrupted", verb_)});
}

Error PlanWriter::unfinished(const Error& error) const {
  Error placed = error.at(format("the {} of task {} is unfinished", verb_, task_id_))
                     .with_cure(format("mend that, and {} again", verb_));
  if (signals_.has_arrived()) changes_.context().warn(placed);
  return placed;
}

}  // namespace stockade::engine

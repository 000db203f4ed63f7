#include "engine/workspace/workspace_writer.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <set>

#include "base/clock.h"
#include "base/digest.h"
#include "base/os/links.h"
#include "base/path.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

// Ignores ctime, which changes when the file or another link to it is renamed.
bool is_same_version(const std::optional<struct stat>& now, const struct stat& before) {
  return now && now->st_ino == before.st_ino && now->st_mode == before.st_mode &&
         (S_ISDIR(before.st_mode) ||
          (now->st_size == before.st_size &&
           nanoseconds_of(now->st_mtim) == nanoseconds_of(before.st_mtim)));
}

struct DirectoryEntry {
  int directory;
  std::string name;

  std::optional<struct stat> status() const { return status_at(directory, name); }
};

int rename_entry(const DirectoryEntry& from, const DirectoryEntry& to, unsigned flags) {
  return renameat2(from.directory, from.name.c_str(), to.directory, to.name.c_str(), flags);
}

// NFS and some FUSE file systems refuse the flags of these two renames with EINVAL.
int move_to_free_name(const DirectoryEntry& from, const DirectoryEntry& to) {
  const int result = rename_entry(from, to, RENAME_NOREPLACE);
  return result < 0 && errno == EINVAL && !to.status() ? rename_entry(from, to, 0) : result;
}

int exchange_entries(const DirectoryEntry& staged, const DirectoryEntry& place) {
  const int result = rename_entry(staged, place, RENAME_EXCHANGE);
  if (result == 0 || errno != EINVAL) return result;
  const DirectoryEntry spare{staged.directory, staged.name + ".old"};
  if (rename_entry(place, spare, 0) < 0) return -1;
  if (rename_entry(staged, place, 0) == 0) return rename_entry(spare, staged, 0);
  const int cause = errno;
  rename_entry(spare, place, 0);
  errno = cause;
  return -1;
}

// The index and refs go last, so that git never names what is not there yet.
bool names_git_objects(const ChangeSet::Item& item) {
  const std::string repository = Protection::repository_of_data(item.path);
  return !repository.empty() && !item.change.wanted.is_directory() &&
         item.path.find("/objects/", repository.size()) == std::string::npos;
}

void set_directory_mode(int parent, const std::string& name, mode_t mode) {
  const Fd directory = open_beneath(parent, name, O_PATH | O_DIRECTORY);
  check(chmod(proc_path(directory.get()).c_str(),
              mode | (status_of(directory.get()).st_mode & 07000)),
        "set the mode of {}", name);
}

}  // namespace

bool WorkspaceWriter::Step::needs_new_entry() const {
  return change().wanted.exists() && !(change().wanted.is_directory() && is_on_directory());
}

WorkspaceWriter::WorkspaceWriter(const ChangeSet& changes, const ApplyPlan& plan,
                                 const std::string& task_id, AccessCopier& copier,
                                 std::function<void()> before_each_step)
    : changes_(changes),
      caller_(changes.definition().caller),
      copier_(copier),
      before_each_step_(std::move(before_each_step)),
      staging_name_(format("{}{}", kStagingPrefix, task_id)),
      attempt_name_("attempt-" + hex(random_bytes(4))),
      attempts_(changes.definition().roots.size()) {
  for (size_t index = 0; index < attempts_.size(); ++index) {
    const store::Node top = changes.host_view({.root = index}).root();
    const AsCaller as_caller(caller_);
    roots_.push_back(open_at(top.fd(), ".", O_RDONLY));
  }
  for (const ApplyPlan::Write& write : plan.writes) steps_.push_back({write});
}

std::optional<struct stat> WorkspaceWriter::status_on_host(const store::Change& change) const {
  const Fd parent = descend(roots_.at(change.root).get(), parent_path(change.path));
  return parent ? status_at(parent.get(), base_name(change.path)) : std::nullopt;
}

Fd WorkspaceWriter::parent_of(const Step& step) const {
  Fd parent = descend(roots_.at(step.change().root).get(), parent_path(step.change().path));
  if (!parent) throw ChangedDuringApply{step.item->path};
  return parent;
}

int WorkspaceWriter::staging_for(const Step& step) {
  Fd& attempt = attempts_.at(step.change().root);
  if (attempt) return attempt.get();
  const int root = roots_.at(step.change().root).get();
  Fd staging = descend(root, staging_name_);
  if (!staging) {
    staging = make_directory(root, staging_name_, S_IRWXU);
    create_file(staging.get(), ".gitignore", "*\n", 0600);
  }
  attempt = make_directory(staging.get(), attempt_name_, S_IRWXU);
  return attempt.get();
}

std::string WorkspaceWriter::staged_name(const Step& step) const {
  if (step.merged) return format("merged-{}", &step - steps_.data());
  return std::to_string(step.item - changes_.items().data());
}

bool WorkspaceWriter::has_leftover(const ChangeSet::Item& item) const {
  return status_at(roots_.at(item.change.root).get(),
                   join_path(staging_name_, staged_name({{&item}})))
      .has_value();
}

void WorkspaceWriter::stage() {
  find_models();
  for (Step& step : steps_) {
    before_each_step_();
    if (step.needs_new_entry()) stage(step);
  }
  sync();
}

// Returns the files that are deleted: by digest, and by digest and name. A file whose size no new
// file has is not read, and is listed by its path.
std::map<std::string, const WorkspaceWriter::Step*> WorkspaceWriter::index_deleted_files() const {
  std::set<uint64_t> new_sizes;
  for (const Step& step : steps_) {
    if (step.change().wanted.type == store::Content::Type::kFile &&
        !(step.present && S_ISREG(step.present->st_mode)))
      new_sizes.insert(step.change().size);
  }
  std::map<std::string, const Step*> deleted;
  for (const Step& step : steps_) {
    if (step.change().wanted.exists() || !step.present || !S_ISREG(step.present->st_mode)) continue;
    if (!new_sizes.contains(step.present->st_size)) {
      deleted["/" + step.item->path] = &step;
      continue;
    }
    before_each_step_();
    const store::View& host = changes_.host_view(step.change());
    const std::string digest = store::Content::of(host, host.find(step.change().path)).digest;
    deleted[digest + base_name(step.item->path)] = &step;
    if (step.present->st_size > 0) deleted[digest] = &step;
  }
  return deleted;
}

// Finds the host's file whose access each new file gets. That is the file that it replaces or, for
// a moved file, the file at its old path. Directories that moved with a file keep their access too.
void WorkspaceWriter::find_models() {
  std::map<std::string, Step*> by_path;
  for (Step& step : steps_) by_path[step.item->path] = &step;
  const std::map<std::string, const Step*> deleted = index_deleted_files();
  for (Step& step : steps_) {
    const store::Content& wanted = step.change().wanted;
    if (wanted.type != store::Content::Type::kFile) continue;
    if (step.present && S_ISREG(step.present->st_mode)) {
      step.model = &step;
      continue;
    }
    auto source = deleted.find(wanted.digest + base_name(step.item->path));
    if (source == deleted.end()) source = deleted.find(wanted.digest);
    step.model = source != deleted.end() ? source->second : source_of_edited_move(step, deleted);
    if (!step.model) continue;
    for (const Step* inner = &step; inner;) {
      const auto made = by_path.find(parent_path(inner->item->path));
      const auto gone = by_path.find(parent_path(inner->model->item->path));
      inner = nullptr;
      if (made == by_path.end() || gone == by_path.end() || made->second->model ||
          !made->second->needs_new_entry() || gone->second->change().wanted.exists())
        continue;
      made->second->model = gone->second;
      inner = made->second;
    }
  }
}

// The overlay marks a file that was moved, but does not say from where. The source is taken to be
// the deleted file with the same name, or else with the same mode and the nearest size.
const WorkspaceWriter::Step* WorkspaceWriter::source_of_edited_move(
    const Step& step, const std::map<std::string, const Step*>& deleted) const {
  const store::View& task = changes_.view(step.change());
  const std::optional<store::Node> node = task.find(step.change().path);
  if (deleted.empty() || !node || !node->is_own || !task.was_copied_up(*node)) return nullptr;
  const auto distance = [&](const auto& entry) {
    const Step& source = *entry.second;
    return std::tuple(base_name(source.item->path) != base_name(step.item->path),
                      (source.present->st_mode & 0777) != step.change().wanted.mode,
                      std::abs(source.present->st_size - node->status.st_size));
  };
  return std::ranges::min_element(deleted, {}, distance)->second;
}

// Opens the task's file. An apply under format 1 of the state could leave the only copy in the
// staging directory, so that is tried next.
Fd WorkspaceWriter::open_source(const Step& step, std::optional<store::Node>& node) const {
  const store::View& task = changes_.view(step.change());
  const auto is_wanted = [&] {
    return node && store::Content::type_of(node->status.st_mode) == step.change().wanted.type;
  };
  node = task.find(step.change().path);
  if (is_wanted()) return node->is_file() ? task.open_file(*node) : Fd();
  const store::View host(duplicate(roots_.at(step.change().root).get()), caller_,
                         *changes_.context().broker);
  node = host.find(join_path(staging_name_, staged_name(step)));
  if (is_wanted()) return node->is_file() ? host.open_file(*node) : Fd();
  throw tampering_error(*step.item);
}

Fd WorkspaceWriter::make_file(const Step& step) {
  Fd file;
  make_entry(step, [&](int parent, const char* name) {
    file = Fd(openat(parent, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return file.get();
  });
  return file;
}

void WorkspaceWriter::make_link(const Step& step, const std::string& target) {
  make_entry(step,
             [&](int parent, const char* name) { return symlinkat(target.c_str(), parent, name); });
}

// This and stage_merged() return the digest of what they wrote.
std::string WorkspaceWriter::stage_from_task(const Step& step) {
  std::optional<store::Node> node;
  const Fd source = open_source(step, node);
  const AsCaller as_caller(caller_);
  if (node->is_link()) {
    const std::string target = store::View::link_target(*node);
    make_link(step, target);
    return sha256_hex(target);
  }
  const auto [first, is_new] =
      linked_.try_emplace({node->status.st_dev, node->status.st_ino}, &step);
  const Step& other = *first->second;
  // A file that replaces another keeps that one's access, which a link could not.
  if (!is_new && !step.model && other.change().root == step.change().root &&
      other.change().wanted == step.change().wanted &&
      linkat(staging_for(other), staged_name(other).c_str(), staging_for(step),
             staged_name(step).c_str(), 0) == 0)
    return other.change().wanted.digest;
  const Fd file = make_file(step);
  copy_bytes(source.get(), file.get());
  check(lseek(file.get(), 0, SEEK_SET), "read {} back", step.item->path);
  std::string digest = sha256_of_file(file.get());
  const std::array<timespec, 2> times = {node->status.st_atim, node->status.st_mtim};
  check(futimens(file.get(), times.data()), "date {}", step.item->path);
  return digest;
}

std::string WorkspaceWriter::stage_merged(const Step& step) {
  const AsCaller as_caller(caller_);
  if (step.change().wanted.type == store::Content::Type::kLink) {
    make_link(step, *step.bytes());
  } else {
    write_all(make_file(step).get(), *step.bytes());
  }
  return sha256_hex(*step.bytes());
}

void WorkspaceWriter::stage(Step& step) {
  const store::Content& wanted = step.change().wanted;
  if (!wanted.is_directory() &&
      (step.bytes() ? stage_merged(step) : stage_from_task(step)) != wanted.digest)
    throw tampering_error(*step.item);
  const AsCaller as_caller(caller_);
  if (wanted.is_directory()) {
    make_entry(step, [&](int parent, const char* name) {
      return mkdirat(parent, name, wanted.mode | S_IRWXU);
    });
  }
  try {
    set_access(step);
  } catch (const Error& error) {
    throw error.at(step.item->path);
  }
  step.staged = status_at(staging_for(step), staged_name(step)).value();
}

// The entry is made in the nearest existing directory above its place, so that it inherits that
// directory's group and default ACL. It is then moved to the staging directory.
void WorkspaceWriter::make_entry(const Step& step,
                                 const std::function<int(int, const char*)>& make) {
  const DirectoryEntry staged{staging_for(step), staged_name(step)};
  const int root = roots_.at(step.change().root).get();
  Fd parent;
  for (std::string above = step.change().path; !parent; parent = descend(root, above))
    above = parent_path(above);
  const DirectoryEntry draft{parent.get(), staging_name_ + ".new"};
  remove_tree(draft.directory, draft.name);
  try {
    check(make(draft.directory, draft.name.c_str()), "write {}", step.item->path);
    check(rename_entry(draft, staged, 0), "write {}", step.item->path);
  } catch (const Error&) {
    remove_tree(draft.directory, draft.name);
    throw;
  }
  if (caller_.uid != 0) return;
  // A task that root started acted as the workspace's owner.
  const struct stat owner = status_of(root);
  const bool inherits_group = (status_of(parent.get()).st_mode & S_ISGID) != 0;
  check(fchownat(staged.directory, staged.name.c_str(), owner.st_uid,
                 inherits_group ? static_cast<gid_t>(-1) : owner.st_gid, AT_SYMLINK_NOFOLLOW),
        "own {}", step.item->path);
}

// A directory stays writable until finish(), so that it can be filled.
void WorkspaceWriter::set_access(const Step& step) {
  const store::Content& wanted = step.change().wanted;
  if (wanted.type == store::Content::Type::kLink) return;
  const mode_t mode = wanted.mode | (wanted.is_directory() ? S_IRWXU : 0);
  const Fd entry = open_beneath(staging_for(step), staged_name(step), O_PATH);
  if (!step.model && !step.item->access.empty())
    return copier_.write(step.item->access, entry.get(), mode);
  if (!step.model) {
    // A needless chmod would clear the setgid bit of a group that the caller is not in.
    const mode_t made = status_of(entry.get()).st_mode;
    if ((made & 0777) != mode)
      check(chmod(proc_path(entry.get()).c_str(), mode | (made & S_ISGID)), "set its mode");
    return;
  }
  const Fd model = open_if_present(parent_of(*step.model).get(),
                                   base_name(step.model->change().path), O_PATH | O_NOFOLLOW);
  if (!model || !is_same_version(status_of(model.get()), *step.model->present))
    throw ChangedDuringApply{step.model->item->path};
  copier_.write(copier_.read(model.get()), entry.get(), mode);
}

void WorkspaceWriter::expect_unchanged(const Step& step) const {
  const std::optional<struct stat> now = status_on_host(step.change());
  if (!step.present && !now) return;
  if (!step.present || !is_same_version(now, *step.present) ||
      (!step.is_on_directory() &&
       nanoseconds_of(now->st_ctim) != nanoseconds_of(step.present->st_ctim)))
    throw ChangedDuringApply{step.item->path};
}

// What is new goes in before what is old goes out, so that a moved file is always on the host.
void WorkspaceWriter::commit(const std::function<void()>& then) {
  const AsCaller as_caller(caller_);
  for (const Step& step : steps_) expect_unchanged(step);
  const auto for_those = [&](const std::function<bool(const Step&)>& test,
                             void (WorkspaceWriter::*act)(const Step&)) {
    for (const Step& step : steps_) {
      if (!test(step)) continue;
      before_each_step_();
      (this->*act)(step);
    }
  };
  for (const bool is_last : {false, true}) {
    const auto is_due = [&](const Step& step) {
      return !step.is_on_directory() && names_git_objects(*step.item) == is_last;
    };
    for_those([&](const Step& s) { return is_due(s) && s.needs_new_entry(); },
              &WorkspaceWriter::put);
    for_those([&](const Step& s) { return is_due(s) && !s.needs_new_entry(); },
              &WorkspaceWriter::remove_file);
  }
  for_those([](const Step& s) { return s.is_on_directory() && s.needs_new_entry(); },
            &WorkspaceWriter::replace_directory);
  for_those([](const Step& s) { return s.is_on_directory() && s.change().wanted.is_directory(); },
            &WorkspaceWriter::change_mode);
  then();
  sync();
  before_each_step_();
}

// The displaced file is checked after the rename, since an editor may save it at any instant
// before.
void WorkspaceWriter::put(const Step& step) {
  const Fd parent = parent_of(step);
  const DirectoryEntry staged{staging_for(step), staged_name(step)};
  const DirectoryEntry place{parent.get(), base_name(step.change().path)};
  if (!is_same_version(staged.status(), step.staged))
    throw Error(format("the staged copy of {} was changed or removed", step.item->path),
                "apply again");
  const bool replaces = step.present && !step.is_on_directory();
  const int result = replaces ? exchange_entries(staged, place) : move_to_free_name(staged, place);
  if (result < 0 && (errno == EEXIST || errno == ENOENT)) throw ChangedDuringApply{step.item->path};
  check(result, "write {}", step.item->path);
  undo_log_.emplace_back([this, &step, staged, replaces] {
    const Fd directory = parent_of(step);
    const DirectoryEntry written{directory.get(), base_name(step.change().path)};
    const bool is_directory = step.change().wanted.is_directory();
    if (!is_same_version(written.status(), step.staged) ||
        (is_directory && !list_directory(descend(written.directory, written.name).get()).empty()))
      throw ChangedDuringApply{step.item->path};
    check(replaces
              ? exchange_entries(staged, written)
              : unlinkat(written.directory, written.name.c_str(), is_directory ? AT_REMOVEDIR : 0),
          "put {} back", step.item->path);
  });
  if (replaces && !is_same_version(staged.status(), *step.present))
    throw ChangedDuringApply{step.item->path};
}

void WorkspaceWriter::remove_file(const Step& step) {
  const Fd parent = parent_of(step);
  const DirectoryEntry kept{staging_for(step), staged_name(step)};
  const int result = rename_entry({parent.get(), base_name(step.change().path)}, kept, 0);
  if (result < 0 && errno == ENOENT) throw ChangedDuringApply{step.item->path};
  check(result, "remove {}", step.item->path);
  undo_log_.emplace_back([this, &step, kept] {
    const Fd directory = parent_of(step);
    check(move_to_free_name(kept, {directory.get(), base_name(step.change().path)}), "put {} back",
          step.item->path);
  });
  if (!is_same_version(kept.status(), *step.present)) throw ChangedDuringApply{step.item->path};
}

// The steps for what a directory holds come straight after its own.
void WorkspaceWriter::replace_directory(const Step& step) {
  const Step* const last = &steps_.back();
  const Step* inner = &step;
  while (inner != last && path_within(inner[1].item->path, step.item->path)) ++inner;
  for (; inner != &step; --inner) {
    if (inner->is_on_directory()) remove_directory_undoably(*inner);
  }
  remove_directory_undoably(step);
  put(step);
}

// The directory is kept open, so that undo() can still read its owner and ACL.
void WorkspaceWriter::remove_directory_undoably(const Step& step) {
  const Fd parent = parent_of(step);
  const std::string name = base_name(step.change().path);
  const auto old = std::make_shared<Fd>(descend(parent.get(), name));
  const int result = unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR);
  if (result < 0 && (errno == ENOTEMPTY || errno == ENOENT || errno == ENOTDIR))
    throw ChangedDuringApply{step.item->path};
  check(result, "remove {}", step.item->path);
  undo_log_.emplace_back([this, &step, name, old] {
    const Fd made = make_directory(parent_of(step).get(), name, S_IRWXU);
    copier_.write(copier_.read(old->get()), made.get(), step.present->st_mode & 0777);
  });
}

void WorkspaceWriter::change_mode(const Step& step) {
  const std::string name = base_name(step.change().path);
  set_directory_mode(parent_of(step).get(), name, step.change().wanted.mode | S_IRWXU);
  undo_log_.emplace_back([this, &step, name] {
    set_directory_mode(parent_of(step).get(), name, step.present->st_mode & 0777);
  });
}

// A directory that still holds a hidden or held-back file is left in place.
void WorkspaceWriter::finish() {
  const AsCaller as_caller(caller_);
  undo_log_.clear();
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    const store::Content& wanted = step->change().wanted;
    const bool is_removed = step->is_on_directory() && !wanted.exists();
    if (!is_removed && (!wanted.is_directory() || (wanted.mode & S_IRWXU) == S_IRWXU)) continue;
    const Fd parent =
        descend(roots_.at(step->change().root).get(), parent_path(step->change().path));
    const std::string name = base_name(step->change().path);
    if (!parent) continue;
    if (!is_removed) {
      set_directory_mode(parent.get(), name, wanted.mode);
    } else if (unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) < 0 && errno != ENOTEMPTY &&
               errno != EBUSY && errno != ENOENT && errno != ENOTDIR) {
      check(-1, "remove {}", step->item->path);
    }
  }
  remove_attempt();
}

void WorkspaceWriter::undo() {
  const AsCaller as_caller(caller_);
  std::optional<Error> failure;
  for (; !undo_log_.empty(); undo_log_.pop_back()) {
    try {
      undo_log_.back()();
    } catch (const ChangedDuringApply& changed) {
      if (!failure) failure = Error(format("{} was changed on the host meanwhile", changed.path));
    } catch (const Error& error) {
      if (!failure) failure = error;
    }
  }
  if (failure) throw Error(*failure);
  remove_attempt();
}

void WorkspaceWriter::remove_attempt() const {
  for (const Fd& root : roots_) {
    if (const Fd staging = descend(root.get(), staging_name_))
      remove_tree(staging.get(), attempt_name_);
  }
}

void WorkspaceWriter::remove_staging() const {
  const AsCaller as_caller(caller_);
  for (const Fd& root : roots_) {
    if (status_at(root.get(), staging_name_)) remove_tree(root.get(), staging_name_);
  }
}

void WorkspaceWriter::sync() const {
  for (const Fd& root : roots_) check(syncfs(root.get()), "sync the workspace");
}

}  // namespace stockade::engine

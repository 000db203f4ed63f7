#include "engine/workspace/reversal.h"

#include <unistd.h>

#include <algorithm>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/git_roles.h"

namespace stockade::engine {
namespace {

// Returns each repository's changes from before the first attempt to after the last.
std::map<std::string, KeptApply::Git> repositories_of(const std::vector<KeptApply>& attempts) {
  std::map<std::string, KeptApply::Git> all;
  for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt) {
    for (const KeptApply::Git& git : attempt->repositories) {
      const auto [entry, is_new] = all.try_emplace(git.location.directories.own, git);
      std::vector<GitChange>& changes = entry->second.changes;
      for (const GitChange& change : is_new ? std::vector<GitChange>() : git.changes) {
        const auto same = std::ranges::find(changes, change.key, &GitChange::key);
        if (same == changes.end()) {
          changes.push_back(change);
        } else {
          if (change.from != same->to) same->from = change.from;
          same->to = change.to;
        }
      }
    }
  }
  return all;
}

}  // namespace

Reversal::Reversal(const Context& context, store::Definition definition,
                   const std::vector<KeptApply>& attempts)
    : ChangeSet(context, std::move(definition)),
      attempts_(attempts),
      history_(context),
      scratch_(context, definition_.caller) {
  wording_.since = "since the apply";
  wording_.labels[1] = "undo";
  const auto new_view = [&](const std::string& name) {
    const AsCaller as_caller(definition_.caller);
    return store::View(make_directory(AT_FDCWD, join_path(scratch_.path(), name), S_IRWXU),
                       definition_.caller);
  };
  nothing_ = new_view("nothing");
  for (size_t root = 0; root < definition_.roots.size(); ++root)
    views_.push_back(new_view(std::to_string(root)));
  // If an attempt found something else than the one before it wrote, the user had put that there.
  std::map<std::string, KeptApply::File> files;
  for (const KeptApply& attempt : attempts) {
    for (const auto& [path, file] : attempt.files) {
      const auto [later, is_new] = files.try_emplace(path, file);
      if (!is_new && later->second.before == file.after)
        later->second = {file.before, later->second.after, file.access};
    }
  }
  for (const auto& [path, file] : files) add_file(path, file);
  std::ranges::stable_sort(items_, store::comes_before, &Item::change);
  for (size_t at = 0; at + 1 < items_.size(); ++at) {
    store::Change& change = items_[at].change;
    change.is_implied = change.wanted.exists() != change.found.exists() &&
                        path_within(items_[at + 1].path, items_[at].path);
  }
}

void Reversal::add_file(const std::string& host_path, const KeptApply::File& file) {
  if (host_path != normal_path(host_path)) throw Error("the record of the apply is damaged");
  store::Change change = change_at(host_path);
  if (file.before.type == store::Content::Type::kSpecial)
    return not_kept_.push_back(
        {path_of(change), "was too large or of the wrong kind to be kept", false, "make it anew"});
  change.wanted = file.before;
  change.found = {file.after.type, file.after.mode};
  restore(change);
  if (change.wanted.type == store::Content::Type::kFile)
    change.size = view(change).find(change.path).value().status.st_size;
  items_.push_back({.change = change,
                    .path = path_of(change),
                    .is_chosen = true,
                    .other_base = file.after,
                    .access = file.access});
}

// Puts what the apply replaced in the scratch tree. No link there is followed.
void Reversal::restore(const store::Change& change) const {
  if (!change.wanted.exists()) return;
  const AsCaller as_caller(definition_.caller);
  Fd parent = duplicate(view(change).root().fd());
  const std::string directory =
      change.wanted.is_directory() ? change.path : parent_path(change.path);
  for (const std::string_view name : split(directory, '/')) {
    mkdirat(parent.get(), std::string(name).c_str(), 0755);  // The next line reports a failure.
    parent = open_beneath(parent.get(), std::string(name), O_PATH | O_DIRECTORY);
  }
  const std::string name = base_name(change.path);
  if (change.wanted.type == store::Content::Type::kLink) {
    check(symlinkat(bytes_of(change.wanted).value_or("").c_str(), parent.get(), name.c_str()),
          "restore {}", change.path);
  } else if (change.wanted.type == store::Content::Type::kFile) {
    const Fd file = open_at(parent.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    read(change.wanted.digest, [&](std::string_view bytes) { write_all(file.get(), bytes); });
    check(fchmod(file.get(), change.wanted.mode | S_IRUSR), "restore {}", change.path);
  }
}

bool Reversal::read(const std::string& digest,
                    const std::function<void(std::string_view)>& take) const {
  const auto holder = std::ranges::find_if(
      attempts_, [&](const KeptApply& one) { return one.contents.contains(digest); });
  if (holder != attempts_.end()) history_.read_content(*holder, digest, take);
  return holder != attempts_.end();
}

std::optional<std::string> Reversal::bytes_of(const store::Content& content) const {
  std::string bytes;
  if (!read(content.digest, [&](std::string_view part) { bytes += part; })) return std::nullopt;
  return bytes;
}

// A part that is as it was before the apply needs no write: the apply or an undo was cut short, or
// the user has put it back.
void Reversal::plan_repository(const KeptApply::Git& kept, GitPlan& git) const {
  const GitLocation& location = kept.location;
  change_at(join_path(location.directories.common, "objects"));  // Throws unless it lies in a root.
  RepositoryPlan plan{location, location.open_on_host(*this)};
  plan.now.stamp = plan.on_host.stamp();
  GitState now = plan.on_host.read_state();
  now.used_elsewhere.merge(location.busy_branches(*this));
  plan.now.head = now[GitState::kHead];
  bool needs_head = false;
  for (const GitChange& change : kept.changes) {
    if (now[change.key] == change.from) continue;
    const std::string name = is_in_index(change)
                                 ? join_path(location.work_tree, path_in_index(change.key))
                                 : location.shown(change.key);
    if (now[change.key] != change.to || now.used_elsewhere.contains(change.key)) {
      git.conflicts.push_back(
          {name,
           is_in_index(change) ? "has been staged or committed anew since the apply"
                               : "has moved since the apply",
           false,
           "take back the later commit or staging first, or revert the task's commits with git"});
    }
    if (is_in_index(change) || change.key == now.branch()) needs_head = true;
    plan.merge.writes.push_back(change.reversed());
  }
  const auto moved = std::ranges::find(kept.changes, GitState::kHead, &GitChange::key);
  if (needs_head && plan.now.head != kept.head &&
      (moved == kept.changes.end() || plan.now.head != moved->to))
    git.conflicts.push_back({location.shown(GitState::kHead), "has moved since the apply", false,
                             "go back to the branch that you were on"});
  std::string operation = now.operation();
  if (operation.empty()) operation = operation_on_host(*this, location);
  const auto is_its_mark = [&](const Item& item) {
    return host_path_of(item.change) == join_path(location.directories.own, operation);
  };
  if (!plan.merge.writes.empty() && !operation.empty() && operation != kept.operation &&
      std::ranges::none_of(items_, is_its_mark) &&
      std::ranges::count(kept.changes, operation, &GitChange::key) == 0)
    git.conflicts.push_back({location.name,
                             format("an operation of git's is in progress ({})", operation), false,
                             "finish or abort it"});
  std::vector<GitChange> needed = plan.merge.writes;
  std::erase_if(needed, [](const GitChange& change) {
    return change.is_sparse;
  });  // A partial clone lacks those.
  if (const std::set<std::string> objects = objects_of(needed);
      plan.on_host.present_among(objects) != objects)
    git.conflicts.push_back({location.name, "git has pruned what the apply replaced", false,
                             "revert the task's commits with git"});
  git.repositories.push_back(std::move(plan));
}

ApplyPlan Reversal::plan() const {
  GitPlan git{.left_out = not_kept_};
  for (const auto& [directory, kept] : repositories_of(attempts_)) {
    if (!kept.changes.empty()) plan_repository(kept, git);
  }
  ApplyPlan plan = plan_files(*this, store::Baseline(), {});
  for (Conflict& conflict : plan.conflicts)
    conflict.cure = "take back those edits, or set them aside, and undo again";
  plan.add(std::move(git), Merging::kClean);
  return plan;
}

}  // namespace stockade::engine

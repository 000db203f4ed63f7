#include "engine/git/repository_writer.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::engine {
namespace {

std::vector<GitChange> with_prefix(std::vector<GitChange> changes, std::string_view prefix) {
  std::erase_if(changes, [&](const GitChange& change) { return !change.key.starts_with(prefix); });
  return changes;
}

}  // namespace

// Git itself checks the old value of each ref as it moves it.
std::string RepositoryWriter::find_changed() const {
  if (changes_.empty() || repository_.stamp() == expected_.stamp) return {};
  const GitState now = repository_.read_state();
  if (now[GitState::kHead] != expected_.head) return GitState::kHead;
  for (const GitChange& change : changes_) {
    if (now[change.key] != change.from) return change.key;
  }
  return {};
}

void RepositoryWriter::write_index() {
  step(with_prefix(changes_, GitState::kIndex));
}

void RepositoryWriter::write_refs() {
  std::vector<GitChange> refs = with_prefix(changes_, "refs/");
  std::ranges::copy_if(changes_, std::back_inserter(refs), is_operation_ref, &GitChange::key);
  step(std::move(refs));
  step(with_prefix(changes_, GitState::kHead));
  for (const GitChange& change : with_prefix(changes_, GitState::kStash)) step({change});
}

void RepositoryWriter::refresh_index() const {
  repository_.try_run(
      {"update-index", "-q", "--unmerged", "--refresh"});  // It only saves a git status.
}

void RepositoryWriter::undo() {
  for (; !done_.empty(); done_.pop_back()) {
    for (GitChange& change : done_.back()) change = change.reversed();
    write(done_.back());
  }
}

void RepositoryWriter::step(std::vector<GitChange> changes) {
  if (changes.empty()) return;
  write(changes);
  done_.push_back(std::move(changes));
}

void RepositoryWriter::write(const std::vector<GitChange>& changes) const {
  const GitChange& first = changes.front();
  if (is_in_index(first)) return write_entries(changes);
  if (first.key == GitState::kHead) return write_head(first);
  if (first.key.starts_with(GitState::kStash)) return write_stash(first);
  write_transaction(changes);
}

// An entry with the mode 0 removes every stage of its path.
void RepositoryWriter::write_entries(const std::vector<GitChange>& changes) const {
  std::string removals;
  std::string additions;
  std::string sparse;
  for (const GitChange& change : changes) {
    const std::string path = path_in_index(change.key) + '\0';
    if (!change.from.empty()) removals += format("0 {}\t{}", split(change.from, ' ').at(1), path);
    for (const std::string_view stage : split(change.to, ','))
      additions += format("{}\t{}", stage, path);
    if (change.is_sparse && !change.to.empty() && !is_unmerged(change.to)) sparse += path;
  }
  repository_.run("write the index", {"update-index", "-z", "--index-info"}, removals + additions);
  if (!sparse.empty())
    repository_.run("write the index", {"update-index", "-z", "--skip-worktree", "--stdin"},
                    sparse);
}

void RepositoryWriter::write_transaction(const std::vector<GitChange>& changes) const {
  std::string commands;
  for (const GitChange& change : changes) {
    const char* verb = change.from.empty() ? "create" : change.to.empty() ? "delete" : "update";
    commands +=
        format("{} {} {}\n", verb, change.key, trim(format("{} {}", change.to, change.from)));
  }
  repository_.run("move refs", {"update-ref", "--no-deref", "-m", reason_, "--stdin"}, commands);
}

void RepositoryWriter::write_head(const GitChange& change) const {
  if (change.to.starts_with(GitState::kSymbolic)) {
    repository_.run("move HEAD", {"symbolic-ref", "-m", reason_, "HEAD",
                                  change.to.substr(GitState::kSymbolic.size())});
  } else {
    repository_.run("move HEAD", {"update-ref", "--no-deref", "-m", reason_, "HEAD", change.to});
  }
}

void RepositoryWriter::write_stash(const GitChange& change) const {
  if (!change.to.empty()) {
    repository_.run("store a stash", {"update-ref", "--create-reflog", "-m", change.to,
                                      "refs/stash", tip_of(change.key, change.to)});
    return;
  }
  const std::vector<std::string> stashes = repository_.read_refs().stashes;
  const auto found = std::ranges::find(stashes, change.key);
  if (found == stashes.end()) return;
  repository_.run("drop a stash",
                  stashes.size() == 1
                      ? Repository::Words{"update-ref", "-d", "refs/stash"}
                      : Repository::Words{"reflog", "delete", "--updateref", "--rewrite",
                                          format("refs/stash@{{{}}}", found - stashes.begin())});
}

}  // namespace stockade::engine

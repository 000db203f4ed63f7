#include "engine/git/repository_changes.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

constexpr size_t kMostListedPaths = 1'000'000;

RepositoryFormat format_of(const HostGit& git, const RepositoryChanges::Inputs& inputs) {
  // A new repository arrives without its settings, so the host's git will assume the usual format.
  if (inputs.is_new) return {};
  const std::string text = text_in(inputs.start, join_path(inputs.place.common, "config"));
  const std::string words = lower_case(text);
  if (words.find("extensions") == std::string::npos && words.find("promisor") == std::string::npos)
    return {};
  const Fd settings = sealed_file("settings", text);
  const HostGit::Outcome outcome =
      git.run("/", {"config", "--list", "--null", "--file", "-"}, {.input = settings.get()});
  if (outcome.code != 0) throw outcome.failure("read the repository's settings");
  RepositoryFormat format;
  for (const std::string_view setting : split(outcome.output, '\0')) {
    if (setting == "extensions.objectformat\nsha256") format.is_sha256 = true;
    if (setting == "extensions.refstorage\nreftable") format.has_reftable = true;
    if (setting.starts_with("extensions.partialclone\n") || setting.ends_with(".promisor\ntrue"))
      format.is_partial = true;
  }
  return format;
}

Error missing_object(const std::string& name) {
  return Error(format("the object {} is missing, or is not what its name says", name));
}

// `summary` is ":MODE MODE ID ID STATUS", with a colon, a mode and an id more for each further
// parent.
bool puts_file(std::string_view summary) {
  const std::string_view mode = split(summary, ' ').at(summary.find_first_not_of(':'));
  return mode != "000000" && !is_submodule(mode);
}

}  // namespace

RepositoryChanges::RepositoryChanges(const HostGit& git, const Caller& caller,
                                     const std::string& directory, const Inputs& inputs)
    : checked_(git, caller, directory + "/checked", format_of(git, inputs),
               inputs.place.own != inputs.place.common) {
  if (inputs.is_new) {
    read_new(git, caller, directory, inputs);
    return;
  }
  const RepositoryPlace& place = inputs.place;
  const std::string shallow = text_in(inputs.start, join_path(place.common, "shallow"));
  checked_.copy_state(inputs.start, place);
  checked_.add_objects(inputs.start, place);
  checked_.add_shallow_commits(shallow);
  for (const std::string& path : inputs.alternates) checked_.borrow_objects(path);
  HostGit::Job start_index = checked_.begin_reading_index();

  ScratchRepository unchecked(git, caller, directory + "/unchecked", checked_.repository_format(),
                              place.own != place.common);
  unchecked.copy_state(inputs.source, place);
  unchecked.add_objects(inputs.source, place, &inputs.start);
  unchecked.borrow_objects(checked_);
  unchecked.add_shallow_commits(shallow);
  HostGit::Job source_index = unchecked.begin_reading_index();
  start_ = checked_.read_refs();
  source_ = unchecked.read_refs();
  Repository::take_index(start_index, start_);
  Repository::take_index(source_index, source_);

  if (!source_.warnings.empty() && source_.warnings != start_.warnings)
    throw HostGit::Outcome{0, "", source_.warnings}.failure("read every ref");

  check_objects(unchecked, changes_between(start_, source_));
  const GitState original = start_;
  std::set<std::string> known = start_.tips();
  for (const auto& [key, value] : inputs.earlier) start_.set(key, value);
  known.merge(start_.tips());
  list_commits(known);
  compare_tips(original);
}

// Such a repository travels as files, with its reflogs and whatever else could name a commit. So
// every commit in it counts.
void RepositoryChanges::read_new(const HostGit& git, const Caller& caller,
                                 const std::string& directory, const Inputs& inputs) {
  ScratchRepository unchecked(git, caller, directory + "/unchecked", checked_.repository_format());
  unchecked.copy_state(inputs.source, inputs.place);
  unchecked.add_objects(inputs.source, inputs.place);
  const std::string shallow = text_in(inputs.source, join_path(inputs.place.common, "shallow"));
  unchecked.add_shallow_commits(shallow);
  checked_.add_shallow_commits(shallow);
  source_ = unchecked.read_state();
  if (!source_.warnings.empty())
    throw HostGit::Outcome{0, "", source_.warnings}.failure("read every ref");
  std::vector<GitChange> changes = changes_between(start_, source_);
  unchecked.run("check the objects", {"fsck", "--no-dangling", "--no-reflogs", "--no-progress"});
  const std::string objects = unchecked.run(
      "list the objects",
      {"cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)"});
  for (const std::string_view line : split(objects, '\n')) {
    if (line.starts_with("commit "))
      changes.push_back({GitState::kCheckedOut, "", std::string(line.substr(line.find(' ') + 1))});
  }
  check_objects(unchecked, changes);
  list_commits({});
}

// An object that is stored under a wrong name gets its true name in the pack. So the names that the
// source uses are looked up afterwards.
void RepositoryChanges::check_objects(const ScratchRepository& unchecked,
                                      const std::vector<GitChange>& changes) {
  std::map<std::string, std::string_view> types;  // That each must have. "" allows any.
  for (const GitChange& change : changes) {
    const bool may_be_any =
        change.key.starts_with("refs/") && !change.key.starts_with(GitState::kBranches);
    for (const std::string& id : objects_of(change)) {
      std::string_view& type = types[id];
      if (!may_be_any) type = is_in_index(change) ? "blob" : "commit";
    }
  }
  if (types.empty()) return;
  std::set<std::string> wanted;
  std::string questions;
  for (const auto& [id, type] : types) {
    wanted.insert(id);
    questions += format("{}^{{}}\n", id);
  }
  unchecked.send_objects(wanted, start_.tips(), checked_);
  const std::string answers =
      checked_.run("look up the new objects",
                   {"cat-file", "--batch-check=%(objectname) %(objecttype)"}, questions);
  std::set<std::string> missing;
  auto asked = types.begin();
  for (const std::string_view answer : split(answers, '\n')) {
    const std::string found(answer.substr(0, answer.find(' ')));
    const std::string_view type = answer.substr(found.size() + 1);
    const auto& [id, expected] = *asked++;
    if (type == "missing" && expected == "blob" && checked_.repository_format().is_partial) {
      missing.insert(id);
    } else if (type == "missing" || (!expected.empty() && (type != expected || found != id))) {
      throw missing_object(id);
    } else if (type == "commit") {
      new_tips_[id] = found;
    } else {
      other_objects_.insert(id);
    }
  }
  if (checked_.repository_format().is_partial) check_promised(changes, missing);
}

// A partial clone may lack what its remote has. An entry counts as such if the commit has it too.
void RepositoryChanges::check_promised(const std::vector<GitChange>& changes,
                                       const std::set<std::string>& missing) const {
  std::set<std::string> tips;
  for (const auto& [id, commit] : new_tips_) tips.insert(id);
  checked_.run("find every new object",
               allowing_promised({"rev-list", "--objects", "--quiet", "--stdin"}),
               revisions_text(tips, checked_.present_among(start_.tips())));
  std::set<std::string> paths;
  for (const GitChange& change : changes) {
    for (const std::string& id : objects_of(change)) {
      if (missing.contains(id)) paths.insert(path_in_index(change.key));
    }
  }
  Repository::Entries committed = checked_.entries_in(source_[GitState::kCheckedOut], paths);
  for (const std::string& path : paths) {
    if (committed[path] != source_[key_in_index(path)]) throw missing_object("of " + path);
  }
}

// A commit's heading is followed by two fields for each path. The first of them begins with ":".
void RepositoryChanges::list_commits(const std::set<std::string>& known) {
  std::set<std::string> tips;
  for (const auto& [id, commit] : new_tips_) tips.insert(commit);
  if (tips.empty()) return;
  const std::string listing = checked_.run(
      "list the new commits",
      {"log", "--ignore-missing", "--stdin", "--topo-order", "--reverse", "-z", "--raw", "--root",
       "-c", "--no-renames", "--ignore-submodules=none", "--format=%H %P%x09%s"},
      revisions_text(tips, known));
  std::string_view summary;
  size_t count = 0;
  for (std::string_view field : split(listing, '\0')) {
    if (!summary.empty()) {
      if (++count > kMostListedPaths)
        throw Error(format("its new commits have more than {} paths", kMostListedPaths));
      if (puts_file(std::exchange(summary, {}))) file_paths_.emplace(field);
      commits_.back().paths.emplace_back(field);
      continue;
    }
    if (field.starts_with('\n')) field.remove_prefix(1);
    if (field.starts_with(':')) summary = field;
    if (!summary.empty() || field.empty()) continue;
    const size_t tab = field.find('\t');
    const std::vector<std::string_view> ids = split(field.substr(0, tab), ' ');
    positions_.emplace(ids.at(0), commits_.size());
    commits_.push_back(
        {std::string(ids[0]), {ids.begin() + 1, ids.end()}, std::string(field.substr(tab + 1))});
  }
}

// A new ref that has no new merge adds only its own commits to what the user had.
void RepositoryChanges::compare_tips(const GitState& original) {
  const std::vector<GitChange> changes = changes_between(start_, source_);
  const std::string first = start_[GitState::kCheckedOut];
  for (const GitChange& change : changes) {
    if (is_in_index(change) && !change.to.empty() && !is_submodule(change.to))
      file_paths_.insert(path_in_index(change.key));
    const auto tip = new_tips_.find(tip_of(change.key, change.to));
    if (tip == new_tips_.end()) continue;
    std::string root = tip->second;
    const Commit* commit = find_commit(root);
    for (; commit && commit->parents.size() == 1; commit = find_commit(root))
      root = commit->parents[0];
    const bool is_moved = change.key.starts_with(GitState::kBranches) && !change.from.empty();
    if (is_moved ? root == change.from : !commit || first.empty()) continue;
    // The tip that an earlier run left is gone if this one has rewritten it.
    std::string from = is_moved ? change.from : first;
    if (checked_.present_among({from}).empty())
      from = original[is_moved ? change.key : GitState::kCheckedOut];
    if (from.empty()) from = original[GitState::kCheckedOut];
    if (from.empty()) continue;
    if (const std::string base = is_moved ? "" : checked_.merge_base(from, tip->second);
        !base.empty())
      from = base;
    for (const auto& [path, entry] : checked_.entries_changed(from, tip->second)) {
      paths_of_tips_[tip->first].push_back(path);
      if (!entry.empty() && !is_submodule(entry)) file_paths_.insert(path);
    }
    if (file_paths_.size() > kMostListedPaths)
      throw Error(format("its new commits have more than {} paths", kMostListedPaths));
  }
}

const RepositoryChanges::Commit* RepositoryChanges::find_commit(
    const std::string& id_or_tag) const {
  const auto peeled = new_tips_.find(id_or_tag);
  const auto position = positions_.find(peeled == new_tips_.end() ? id_or_tag : peeled->second);
  return position == positions_.end() ? nullptr : &commits_[position->second];
}

bool RepositoryChanges::is_fast_forward(const std::string& from, const std::string& to) const {
  if (from.empty() || to.empty()) return from.empty();
  for (const Commit* commit = find_commit(to); commit && !commit->parents.empty();
       commit = find_commit(commit->parents[0])) {
    if (std::ranges::count(commit->parents, from) > 0) return true;
  }
  return checked_.is_ancestor(from, to);
}

}  // namespace stockade::engine

#include "engine/git/repository_changes.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

RepositoryFormat format_of(const HostGit& git, const RepositoryChanges::Inputs& inputs) {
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

}  // namespace

RepositoryChanges::RepositoryChanges(const HostGit& git, const Caller& caller,
                                     const std::string& directory, const Inputs& inputs)
    : checked_(git, caller, directory + "/checked", format_of(git, inputs),
               inputs.place.own != inputs.place.common) {
  const RepositoryPlace& place = inputs.place;
  const std::string shallow = text_in(inputs.start, join_path(place.common, "shallow"));
  checked_.copy_state(inputs.start, place);
  checked_.add_objects(inputs.start, place);
  checked_.add_shallow_commits(shallow);
  checked_.borrow_alternates(inputs.start, place, inputs.on_host);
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

  check_objects(unchecked);
  for (const auto& [key, value] : inputs.earlier) start_.set(key, value);
  list_commits();
}

// An object that is stored under a wrong name gets its true name in the pack. So the names that the
// source uses are looked up afterwards.
void RepositoryChanges::check_objects(const ScratchRepository& unchecked) {
  std::map<std::string, std::string_view> types;  // That each must have. "" allows any.
  for (const GitChange& change : changes_between(start_, source_)) {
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
  auto asked = types.begin();
  for (const std::string_view answer : split(answers, '\n')) {
    const std::string found(answer.substr(0, answer.find(' ')));
    const std::string_view type = answer.substr(found.size() + 1);
    const auto& [id, expected] = *asked++;
    if (type == "missing" || (!expected.empty() && (type != expected || found != id)))
      throw Error(format("the object {} is missing, or is not what its name says", id));
    if (type == "commit") new_tips_[id] = found;
  }
}

// A commit's heading is followed by two fields for each path. The first of them begins with ":".
void RepositoryChanges::list_commits() {
  std::set<std::string> tips;
  for (const auto& [id, commit] : new_tips_) tips.insert(commit);
  if (tips.empty()) return;
  const std::string listing = checked_.run(
      "list the new commits",
      {"log", "--ignore-missing", "--stdin", "--topo-order", "--reverse", "-z", "--raw", "--root",
       "-c", "--no-renames", "--ignore-submodules=none", "--format=%H %P%x09%s"},
      revisions_text(tips, start_.tips()));
  bool is_path = false;
  for (std::string_view field : split(listing, '\0')) {
    if (std::exchange(is_path, false)) {
      commits_.back().paths.emplace_back(field);
      continue;
    }
    if (field.starts_with('\n')) field.remove_prefix(1);
    is_path = field.starts_with(':');
    if (is_path || field.empty()) continue;
    const size_t tab = field.find('\t');
    const std::vector<std::string_view> ids = split(field.substr(0, tab), ' ');
    positions_.emplace(ids.at(0), commits_.size());
    commits_.push_back(
        {std::string(ids[0]), {ids.begin() + 1, ids.end()}, std::string(field.substr(tab + 1))});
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

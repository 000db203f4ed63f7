#include "engine/git/tree_merger.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "engine/git/merged_tree.h"

namespace stockade::engine {
namespace {

constexpr std::array<std::string_view, 3> kGitModes = {"100644", "100755", "120000"};

}  // namespace

TreeMerger::TreeMerger(const Context& context, const Caller& caller, const HostGit& git,
                       const std::array<std::string, 2>& labels)
    : branches_{"base", labels[0], labels[1]},
      scratch_(context, caller),
      repository_(git, caller, scratch_.path()) {
  const AsCaller as_caller(caller);
  stream_ = open_at(AT_FDCWD, scratch_.path() + "/stream", O_RDWR | O_CREAT | O_EXCL, 0600);
}

void TreeMerger::add(const std::vector<Side>& sides, const std::string& path, Kind kind,
                     std::string_view bytes) {
  write_all(stream_.get(), format("blob\nmark :{}\ndata {}\n", ++marks_, bytes.size()));
  write_all(stream_.get(), bytes);
  write_all(stream_.get(), format("\nget-mark :{}\n", marks_));
  for (const Side side : sides) sides_.at(side)[path] = {kind, marks_};
}

// Returns the id of each blob, in the order of the marks.
std::vector<std::string> TreeMerger::import() {
  for (const Side side : {kBase, kHost, kTask}) {
    std::string commit =
        format("commit refs/heads/{0}\ncommitter {0} <> 0 +0000\ndata 0\n{1}", branches_.at(side),
               side == kBase ? "" : "from refs/heads/base\ndeleteall\n");
    for (const auto& [path, added] : sides_.at(side)) {
      commit += format("M {} :{} {}\n", kGitModes.at(static_cast<size_t>(added.kind)), added.mark,
                       quoted_for_import(path));
    }
    write_all(stream_.get(), commit + "\n");
  }
  check(lseek(stream_.get(), 0, SEEK_SET), "rewind the files to merge");
  const HostGit::Outcome outcome =
      repository_.try_run({"fast-import", "--quiet", "--depth=0"}, stream_.get());
  if (outcome.code != 0) throw outcome.failure("take the files to merge");
  const std::vector<std::string_view> ids = split(outcome.output, '\n');
  return {ids.begin(), ids.end()};
}

TreeMerger::Result TreeMerger::merge() {
  const std::vector<std::string> ids = import();
  Result result;
  for (const auto& [side, tree] : {std::pair(kHost, &result.host), {kTask, &result.task}}) {
    for (const auto& [path, added] : sides_.at(side))
      (*tree)[path] = {added.kind, ids.at(added.mark - 1)};
  }
  MergedTree merged = MergedTree::of(repository_, branches_[kHost], branches_[kTask]);
  result.conflicts = std::move(merged.conflicts);
  result.merged = list(merged.id);
  return result;
}

// Each entry is "MODE blob ID", a tab and the path.
TreeMerger::Tree TreeMerger::list(const std::string& tree) const {
  const std::string listing =
      repository_.run("list the merged files", {"ls-tree", "-r", "-z", tree});
  Tree entries;
  for (const std::string_view entry : split(listing, '\0')) {
    const size_t tab = entry.find('\t');
    const std::vector<std::string_view> words = split(entry.substr(0, tab), ' ');
    const auto kind =
        static_cast<Kind>(std::ranges::find(kGitModes, words.at(0)) - kGitModes.begin());
    entries[std::string(entry.substr(tab + 1))] = {kind, std::string(words.at(2))};
  }
  return entries;
}

}  // namespace stockade::engine

#include "engine/git/commit_merger.h"

#include "base/text.h"

namespace stockade::engine {

std::string CommitMerger::merge_base(const std::string& one, const std::string& other) const {
  const HostGit::Outcome outcome = scratch_.try_run({"merge-base", one, other});
  if (outcome.code > 1) throw outcome.failure("find where two branches parted");
  return std::string(trim(outcome.output));
}

std::string CommitMerger::tree_of(const std::string& commit) const {
  return scratch_.line_of("read a commit", {"rev-parse", commit + "^{tree}"});
}

std::string CommitMerger::import_commit(const std::string& parent,
                                        const std::string& commands) const {
  return scratch_.line_of(
      "make a tree to merge", {"fast-import", "--quiet", "--force"},
      format("commit {}scratch\nmark :1\ncommitter scratch <> 0 +0000\ndata 0\n{}{}\nget-mark :1\n",
             GitState::kKeptRefs, parent.empty() ? "" : format("from {}\n", parent), commands));
}

std::string CommitMerger::commit_with(const std::string& parent, const Entries& entries) const {
  std::string removals;
  std::string additions;
  for (const auto& [path, entry] : entries) {
    if (entry.empty()) {
      removals += format("D {}\n", quoted_for_import(path));
    } else {
      additions += format("M {} {}\n", entry.substr(0, entry.rfind(' ')), quoted_for_import(path));
    }
  }
  return import_commit(parent, removals + additions);
}

// Each change is ":MODE MODE ID ID STATUS", and then its path.
CommitMerger::Entries CommitMerger::entries_changed(const std::string& from,
                                                    const std::string& to) const {
  const std::string listing =
      scratch_.run("compare two trees",
                   {"diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to});
  const std::vector<std::string_view> fields = split(listing, '\0');
  Entries entries;
  for (size_t at = 0; at + 1 < fields.size(); at += 2) {
    const std::vector<std::string_view> words = split(fields[at], ' ');
    entries.emplace(fields[at + 1],
                    words.at(4) == "D" ? "" : format("{} {} 0", words[1], words[3]));
  }
  return entries;
}

MergedTree CommitMerger::merge_from(const std::string& base, const std::string& ours,
                                    const std::string& theirs) const {
  const auto on_base = [&](const std::string& commit) {
    return scratch_.line_of("make a tree to merge",
                            {"commit-tree", "-p", base, commit + "^{tree}"});
  };
  return MergedTree::of(scratch_, on_base(ours), on_base(theirs));
}

MergedTree CommitMerger::with_starting_edits(MergedTree merged, const std::string& base,
                                             const std::string& ours,
                                             const std::string& theirs) const {
  if (merged.conflicts.empty()) return merged;
  std::string commands;
  for (const auto& [path, words] : merged.conflicts) {
    if (const std::optional<File> file = starting_file_(path)) {
      commands += format("M {} inline {}\ndata {}\n{}\n", file->mode, quoted_for_import(path),
                         file->bytes.size(), file->bytes);
    } else {
      commands += format("D {}\n", quoted_for_import(path));
    }
  }
  MergedTree again = merge_from(import_commit(base, commands), ours, theirs);
  return again.conflicts.empty() ? again : merged;
}

}  // namespace stockade::engine

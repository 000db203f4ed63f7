#include "engine/git/commit_merger.h"

#include "base/text.h"

namespace stockade::engine {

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

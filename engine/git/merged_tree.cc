#include "engine/git/merged_tree.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::engine {
namespace {

// Each of merge-tree's messages is a count, that many paths, a type and a sentence.
std::map<std::string, std::string> conflicts_in(std::string_view messages) {
  const std::vector<std::string_view> fields = split(messages, '\0');
  std::map<std::string, std::string> conflicts;
  for (size_t at = 0; at < fields.size();) {
    const size_t paths = parse_number<size_t>(fields[at]).value_or(fields.size());
    if (at + paths + 2 >= fields.size()) throw Error("git's report of a merge is in no known form");
    const std::string_view type = fields[at + paths + 1];
    const bool is_of_content = type.ends_with("(contents)") || type.ends_with("(binary)");
    if (type.starts_with("CONFLICT")) {
      std::string& words = conflicts[std::string(fields[at + 1])];
      const std::string_view sentence = trim(fields[at + paths + 2]);
      if (!is_of_content && words.empty()) words = sentence.substr(sentence.find(':') + 2);
    }
    at += paths + 3;
  }
  return conflicts;
}

}  // namespace

// The output is the tree's id and the stages in conflict, then an empty field, and the messages.
MergedTree MergedTree::of(const Repository& repository, const std::string& ours,
                          const std::string& theirs) {
  const HostGit::Outcome outcome =
      repository.try_run({"merge-tree", "--write-tree", "-z", ours, theirs});
  if (outcome.code > 1 || outcome.output.empty())
    throw outcome.failure("merge").with_cure("use git 2.38 or later");
  const std::string_view output = outcome.output;
  const size_t end = std::min(output.find(std::string_view("\0\0", 2)), output.size());
  const std::vector<std::string_view> fields = split(output.substr(0, end), '\0');
  MergedTree merged{std::string(fields.at(0)), conflicts_in(output.substr(end))};
  for (size_t at = 1; at < fields.size(); ++at) {
    const size_t tab = fields[at].find('\t');
    const std::string path(fields[at].substr(tab + 1));
    std::string& stages = merged.stages[path];
    stages += format("{}{}", stages.empty() ? "" : ",", fields[at].substr(0, tab));
    merged.conflicts.emplace(path, "");
  }
  if (outcome.code == 1 && merged.conflicts.empty()) throw outcome.failure("merge");
  return merged;
}

}  // namespace stockade::engine

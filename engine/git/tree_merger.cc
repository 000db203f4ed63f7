#include "engine/git/tree_merger.h"

#include <unistd.h>

#include <algorithm>

#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

// Git labels its conflict markers with the names of the branches.
constexpr std::array<std::string_view, 3> kBranches = {"base", "host", "task"};
constexpr std::array<std::string_view, 3> kGitModes = {"100644", "100755", "120000"};

std::string quoted_for_import(std::string_view path) {
  std::string text = "\"";
  for (const unsigned char c : path) {
    if (c < ' ' || c == '"' || c == '\\') {
      text += format("\\{:03o}", c);
    } else {
      text += static_cast<char>(c);
    }
  }
  return text + '"';
}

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

TreeMerger::TreeMerger(const Context& context, const Caller& caller, const HostGit& git)
    : caller_(caller), git_(git), scratch_(context, caller) {
  const AsCaller as_caller(caller_);
  const std::string repository = join_path(scratch_.path(), ".git");
  for (const char* name : {"objects", "refs"}) make_directories(join_path(repository, name), 0700);
  create_file(AT_FDCWD, join_path(repository, "HEAD"), "ref: refs/heads/host\n", 0600);
  stream_ = open_at(AT_FDCWD, join_path(repository, "stream"), O_RDWR | O_CREAT | O_EXCL, 0600);
}

void TreeMerger::add(const std::vector<Side>& sides, const std::string& path, Kind kind,
                     std::string_view bytes) {
  write_all(stream_.get(), format("blob\nmark :{}\ndata {}\n", ++marks_, bytes.size()));
  write_all(stream_.get(), bytes);
  write_all(stream_.get(), format("\nget-mark :{}\n", marks_));
  for (const Side side : sides) sides_.at(side)[path] = {kind, marks_};
}

void TreeMerger::add_attributes(const std::string& directory, std::string_view text) {
  const AsCaller as_caller(caller_);
  const std::string place = join_path(scratch_.path(), directory);
  make_directories(place, 0700);
  create_file(AT_FDCWD, join_path(place, ".gitattributes"), text, 0600);
}

HostGit::Outcome TreeMerger::run(const std::vector<std::string>& arguments, int input) const {
  std::vector<std::string> words = {"-c", "core.compression=0"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return git_.run(scratch_.path(), words, {scratch_.path()}, input);
}

// Returns the id of each blob, in the order of the marks.
std::vector<std::string> TreeMerger::import() {
  for (const Side side : {kBase, kHost, kTask}) {
    std::string commit =
        format("commit refs/heads/{0}\ncommitter {0} <> 0 +0000\ndata 0\n{1}", kBranches.at(side),
               side == kBase ? "" : "from refs/heads/base\ndeleteall\n");
    for (const auto& [path, added] : sides_.at(side)) {
      commit += format("M {} :{} {}\n", kGitModes.at(static_cast<size_t>(added.kind)), added.mark,
                       quoted_for_import(path));
    }
    write_all(stream_.get(), commit + "\n");
  }
  check(lseek(stream_.get(), 0, SEEK_SET), "rewind the files to merge");
  const HostGit::Outcome outcome = run({"fast-import", "--quiet", "--depth=0"}, stream_.get());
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
  const HostGit::Outcome outcome =
      run({"merge-tree", "--write-tree", "-z", "--name-only", "host", "task"});
  if (outcome.code > 1 || outcome.output.empty())
    throw outcome.failure("merge").with_cure("use git 2.38 or later");
  // The tree's id and the paths in conflict, then an empty field, and then the messages.
  const std::string_view output = outcome.output;
  const size_t end = std::min(output.find(std::string_view("\0\0", 2)), output.size());
  const std::vector<std::string_view> fields = split(output.substr(0, end), '\0');
  result.conflicts = conflicts_in(output.substr(end));
  for (size_t at = 1; at < fields.size(); ++at) result.conflicts.emplace(fields[at], "");
  if (outcome.code == 1 && result.conflicts.empty()) throw outcome.failure("merge");
  result.merged = list(std::string(fields.at(0)));
  return result;
}

// Each entry is "MODE blob ID", a tab and the path.
TreeMerger::Tree TreeMerger::list(const std::string& tree) const {
  const HostGit::Outcome outcome = run({"ls-tree", "-r", "-z", tree});
  if (outcome.code != 0) throw outcome.failure("list the merged files");
  Tree entries;
  for (const std::string_view entry : split(outcome.output, '\0')) {
    const size_t tab = entry.find('\t');
    const std::vector<std::string_view> words = split(entry.substr(0, tab), ' ');
    const auto kind =
        static_cast<Kind>(std::ranges::find(kGitModes, words.at(0)) - kGitModes.begin());
    entries[std::string(entry.substr(tab + 1))] = {kind, std::string(words.at(2))};
  }
  return entries;
}

// Each answer is a line with the size, and then the bytes and a line break.
std::map<std::string, std::string> TreeMerger::read(const std::set<std::string>& ids) const {
  if (ids.empty()) return {};
  const HostGit::Outcome outcome =
      run({"cat-file", "--batch=%(objectsize)"}, sealed_file("ids", join(ids, "\n") + "\n").get());
  if (outcome.code != 0) throw outcome.failure("read the merged files");
  std::map<std::string, std::string> blobs;
  std::string_view rest = outcome.output;
  for (const std::string& id : ids) {
    const size_t start = rest.find('\n') + 1;
    const std::optional<size_t> size = parse_number<size_t>(rest.substr(0, start - 1));
    if (!size || start + *size >= rest.size()) throw Error("git has lost a merged file");
    blobs[id] = rest.substr(start, *size);
    rest.remove_prefix(start + *size + 1);
  }
  return blobs;
}

}  // namespace stockade::engine

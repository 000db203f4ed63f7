#include "engine/git/repository.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {

HostGit::Job Repository::begin(const Words& arguments, std::optional<int> input,
                               std::optional<int> output) const {
  Words words = {"--git-dir=" + git_directory_};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return git_->begin(work_tree_, words, {access_.writable, access_.inherited, input, output});
}

HostGit::Outcome Repository::try_run(const Words& arguments, std::optional<int> input,
                                     std::optional<int> output) const {
  return begin(arguments, input, output).wait();
}

std::string Repository::run(std::string_view action, const Words& arguments,
                            std::string_view input) const {
  HostGit::Outcome outcome = try_run(arguments, sealed_file("input", input).get());
  if (outcome.code != 0) throw outcome.failure(action);
  return std::move(outcome.output);
}

std::string Repository::line_of(std::string_view action, const Words& arguments,
                                std::string_view input) const {
  return std::string(trim(run(action, arguments, input)));
}

GitState Repository::read_refs() const {
  GitState state;
  list_refs(state);
  if (state[GitState::kHead].empty()) read_head(state);
  if (state.values.erase("refs/stash") > 0) read_stashes(state);
  return state;
}

// A symbolic ref is left out, since it only follows another.
void Repository::list_refs(GitState& state) const {
  Words command = {
      "for-each-ref",
      "--format=%(objectname) %(refname) %(if)%(symref)%(then)symbolic%(else)%(if)%(HEAD)"
      "%(then)here%(else)%(if)%(worktreepath)%(then)elsewhere%(else)-%(end)%(end)%(end)"};
  if (struct stat status{};
      stat(join_path(git_directory_, "reftable/tables.list").c_str(), &status) == 0)
    command.emplace_back("--include-root-refs");
  const HostGit::Outcome listing = try_run(command);
  if (listing.code != 0) throw listing.failure("list refs");
  state.warnings = listing.message;
  for (const std::string_view line : split(listing.output, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() != 3 || words[2] == "symbolic") continue;
    const std::string name(words[1]);
    if (!name.starts_with("refs/") && !is_operation_ref(name)) continue;
    state.values.emplace(name, words[0]);
    if (words[2] == "elsewhere") state.used_elsewhere.insert(name);
    if (words[2] != "here") continue;
    state.set(GitState::kHead, format("{}{}", GitState::kSymbolic, name));
    state.set(GitState::kCheckedOut, state[name]);
  }
}

// HEAD is detached, or its branch has no commit yet.
void Repository::read_head(GitState& state) const {
  if (const HostGit::Outcome symbolic = try_run({"symbolic-ref", "-q", "HEAD"}); symbolic.code == 0)
    return state.set(GitState::kHead, format("{}{}", GitState::kSymbolic, trim(symbolic.output)));
  state.set(GitState::kHead, line_of("read HEAD", {"rev-parse", "--verify", "HEAD"}));
  state.set(GitState::kCheckedOut, state[GitState::kHead]);
}

void Repository::read_stashes(GitState& state) const {
  const std::string listing = run("list the stashes", {"log", "-g", "-z", "--no-show-signature",
                                                       "--format=%H %gs", "refs/stash", "--"});
  for (const std::string_view entry : split(listing, '\0')) {
    const size_t end = entry.find(' ');
    const std::string_view message = entry.substr(end + 1);
    state.stashes.push_back(format("{}{}", GitState::kStash, entry.substr(0, end)));
    state.values.emplace(state.stashes.back(), message.empty() ? "stash" : message);
  }
}

GitState Repository::read_state() const {
  HostGit::Job job = begin_reading_index();
  GitState state = read_refs();
  take_index(job, state);
  return state;
}

HostGit::Job Repository::begin_reading_index() const {
  return begin({"-c", "sparse.expectFilesOutsideOfPatterns=true", "ls-files", "-z", "-s", "-t"});
}

void Repository::take_index(HostGit::Job& job, GitState& state) {
  HostGit::Outcome outcome = job.wait();
  if (outcome.code != 0) throw outcome.failure("read the index");
  state.index = std::make_shared<IndexListing>(std::move(outcome.output));
}

std::string Repository::stamp() const {
  std::string text;
  for (const char* name : {"HEAD", "index", "reftable/tables.list"}) {
    struct stat status{};
    stat(join_path(git_directory_, name).c_str(), &status);  // A missing file has zeros.
    text += format("{} {} ", status.st_ino, nanoseconds_of(status.st_ctim));
  }
  return text;
}

bool Repository::is_ancestor(const std::string& older, const std::string& newer) const {
  return try_run({"merge-base", "--is-ancestor", older, newer}).code == 0;
}

std::string Repository::merge_base(const std::string& one, const std::string& other) const {
  const HostGit::Outcome outcome = try_run({"merge-base", one, other});
  if (outcome.code > 1) throw outcome.failure("find where two branches parted");
  return std::string(trim(outcome.output));
}

// Each change is ":MODE MODE ID ID STATUS", and then its path.
Repository::Entries Repository::entries_changed(const std::string& from,
                                                const std::string& to) const {
  const std::string listing = run("compare two trees", {"diff-tree", "-r", "-z", "--no-renames",
                                                        "--ignore-submodules=none", from, to});
  const std::vector<std::string_view> fields = split(listing, '\0');
  Entries entries;
  for (size_t at = 0; at + 1 < fields.size(); at += 2) {
    const std::vector<std::string_view> words = split(fields[at], ' ');
    entries.emplace(fields[at + 1],
                    words.at(4) == "D" ? "" : format("{} {} 0", words[1], words[3]));
  }
  return entries;
}

// Each entry is "MODE TYPE ID", a tab and the path.
Repository::Entries Repository::entries_in(const std::string& commit,
                                           const std::set<std::string>& paths) const {
  constexpr size_t kMostNamedPaths = 200;
  if (commit.empty() || paths.empty()) return {};
  Words words = {"--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--"};
  if (paths.size() <= kMostNamedPaths) words.insert(words.end(), paths.begin(), paths.end());
  const std::string listing = run("list a commit's files", words);
  Entries entries;
  for (const std::string_view entry : split(listing, '\0')) {
    const size_t tab = entry.find('\t');
    const std::vector<std::string_view> fields = split(entry.substr(0, tab), ' ');
    entries.emplace(entry.substr(tab + 1), format("{} {} 0", fields.at(0), fields.at(2)));
  }
  return entries;
}

std::set<std::string> Repository::present_among(const std::set<std::string>& ids) const {
  if (ids.empty()) return {};
  const std::string answers =
      run("look up objects", {"cat-file", "--batch-check=%(objectname)"}, revisions_text(ids, {}));
  std::set<std::string> present;
  for (const std::string_view answer : split(answers, '\n')) {
    if (!answer.ends_with(" missing")) present.emplace(answer);
  }
  return present;
}

// Each answer is a line with the size, and then the bytes and a line break.
std::map<std::string, std::string> Repository::read_blobs(const std::set<std::string>& ids) const {
  if (ids.empty()) return {};
  const std::string output =
      run("read files", {"cat-file", "--batch=%(objectsize)"}, revisions_text(ids, {}));
  std::map<std::string, std::string> blobs;
  std::string_view rest = output;
  for (const std::string& id : ids) {
    const size_t start = rest.find('\n') + 1;
    const std::optional<size_t> size = parse_number<size_t>(rest.substr(0, start - 1));
    if (!size || start + *size >= rest.size()) throw Error("git lacks the object " + id);
    blobs[id] = rest.substr(start, *size);
    rest.remove_prefix(start + *size + 1);
  }
  return blobs;
}

std::string revisions_text(const std::set<std::string>& wanted,
                           const std::set<std::string>& known) {
  std::string text;
  for (const std::string& id : wanted) text += id + "\n";
  for (const std::string& id : known) text += format("^{}\n", id);
  return text;
}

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

}  // namespace stockade::engine

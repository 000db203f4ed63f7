#include "store/unapplied.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/os/bounded_wait.h"
#include "base/os/process.h"
#include "base/os/sibling_program.h"
#include "base/path.h"
#include "store/files/baseline.h"

namespace stockade::store {
namespace {

// `git status` rewrites the index. Content that was staged would be a new object as well. opencode
// notes the id of the first commit.
bool is_bookkeeping(const CopiedRoot& root, const Change& change) {
  if (change.path == (root.is_repository ? "opencode" : ".git/opencode")) return true;
  if (change.wanted.type != Content::Type::kFile || change.found.type != Content::Type::kFile ||
      base_name(change.path) != "index")
    return false;
  const std::string path = (root.is_repository ? "/.git/" : "/") + change.path;
  const size_t repository = path.find("/.git/");
  if (repository == std::string::npos) return false;
  const std::string rest = path.substr(repository + std::string_view("/.git/").size());
  // Beneath refs/ or logs/, it would be a branch that is called "index".
  const bool is_nested = rest.starts_with("worktrees/") || rest.starts_with("modules/");
  return rest == "index" || (is_nested && rest.find("/refs/") == std::string::npos);
}

// Returns the changes that no apply has written, except those that hold no work of their own.
Changes remaining_changes(Changes changes, const TaskRecord& record, const Definition& definition) {
  const Baseline baseline(record.layers().get());
  const Baseline while_live(record.fd());
  std::erase_if(changes, [&](const Change& change) {
    const CopiedRoot& root = definition.roots.at(change.root);
    const std::string path = join_path(root.source, change.path);
    const auto is_applied = [&](const Baseline& one) {
      const Baseline::Entry* known = one.find(path);
      return (known && known->applied == change.wanted) || one.is_carried(path, change.wanted);
    };
    return change.is_implied || is_applied(baseline) || is_applied(while_live) ||
           is_bookkeeping(root, change);
  });
  return changes;
}

// An admitted user wrote the task's policy, so root must not be the one who parses it.
void become_admitted_user(const Store& store, const Caller& user,
                          std::vector<std::string>& environment) {
  const std::string home = read_file(AT_FDCWD, join_path(store.path(), kUsersHomeFile));
  const std::string socket = read_file(AT_FDCWD, join_path(store.path(), kLauncherSocketFile));
  close_all_but({});
  become(user, user.uid);
  open_at(AT_FDCWD, home, O_PATH);  // If it has gone, the command would make it again.
  environment.back() = "STOCKADE_HOME=" + home;
  environment.push_back("STOCKADE_LAUNCHER=" + socket);
}

Value run_diff(const Store& store, const TaskRecord& record) {
  const Fd output(check(memfd_create("diff", MFD_CLOEXEC), "make a file in memory"));
  const std::vector<std::string> words = {sibling_program("stockade"), "diff", "--json", "--quiet",
                                          record.id()};
  std::vector<std::string> environment = {"PATH=/usr/local/bin:/usr/bin:/bin",
                                          "STOCKADE_HOME=" + store.path()};
  Process diff = Process::start([&] {
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (const int fd : {STDIN_FILENO, STDERR_FILENO}) check(dup2(nothing.get(), fd), "redirect");
    check(dup2(output.get(), STDOUT_FILENO), "redirect");
    check(chdir("/"), "leave the working directory");
    mask_signals(SIG_SETMASK, {});
    if (status_at(AT_FDCWD, join_path(store.path(), kUsersHomeFile)))
      become_admitted_user(store, record.definition().caller, environment);
    return execve(words[0].c_str(), exec_array(words).data(), exec_array(environment).data());
  });
  BoundedWait(
      "the diff of task " + record.id(), [&] { return std::vector{diff.pid()}; },
      store.wait_notice())
      .until_readable(diff.fd());
  if (diff.wait().code != 0) throw Error("the diff of task " + record.id() + " failed");
  check(lseek(output.get(), 0, SEEK_SET), "rewind a diff");
  return parse_json(read_all(output.get(), size_t{1} << 30), "a diff");
}

bool are_all_ignored(const Changes& additions, const Definition& definition, const Value& diff) {
  std::set<std::string> listed;
  for (const Value& change : diff["changes"].items()) listed.insert(change["path"].text());
  std::set<std::string> ignored;
  for (const Value& group : diff["held_back"].items()) {
    std::set<std::string>& paths = group["reason"].text() == "ignored" ? ignored : listed;
    paths.insert(group["path"].text());
  }
  return std::ranges::all_of(additions, [&](const Change& change) {
    const CopiedRoot& root = definition.roots.at(change.root);
    std::string path =
        join_path(path_within(root.source, definition.workspace_source).value_or(""), change.path);
    if (root.is_repository || listed.contains(path)) return false;
    while (!path.empty() && !ignored.contains(path)) path = parent_path(path);
    return !path.empty();
  });
}

}  // namespace

bool has_unfinished_apply(const Store& store, const std::string& id) {
  const std::string directory = join_path(store.path(), "applying");
  if (store.access().status_at(AT_FDCWD, join_path(directory, id))) return true;
  // A marker with the fixed name "intent" has its task's id inside.
  const std::optional<std::string> intent =
      store.access().read_if_present(AT_FDCWD, join_path(directory, "intent"), SIZE_MAX);
  return intent && intent->find(id) != std::string::npos;
}

Unapplied find_unapplied(const Store& store, const TaskRecord& record, const Result& result,
                         bool may_run_diff) try {
  // The change list does not cover files that are still inside the image of a --disk.
  if (record.has_disk_image()) return Unapplied::kUnknown;
  if (Baseline(record.fd()).has_undone_work()) return Unapplied::kWork;
  if (result.changes == 0 || record.applied_at()) return Unapplied::kNothing;
  const Definition definition = record.definition();
  Changes changes = changes_from(read_file(record.fd(), kChangeList, SIZE_MAX));
  // After `gzip data` has been applied, an ignored data.gz is the only copy of the host's file.
  const bool deletes_a_file = std::ranges::any_of(changes, [](const Change& change) {
    return change.discards_content() && change.found.type == Content::Type::kFile;
  });
  changes = remaining_changes(std::move(changes), record, definition);
  if (changes.empty()) return Unapplied::kNothing;
  const bool only_adds = std::ranges::none_of(changes, [](const Change& change) {
    // A repository in an ignored directory may have the only copy of its commits.
    return change.found.exists() || change.is_hidden || change.is_oversized ||
           change.path.find(".git/objects/") != std::string::npos;
  });
  if (!only_adds || deletes_a_file) return Unapplied::kWork;
  if (!may_run_diff || definition.stored_format == 1) return Unapplied::kUnknown;
  return are_all_ignored(changes, definition, run_diff(store, record)) ? Unapplied::kNothing
                                                                       : Unapplied::kWork;
} catch (const std::exception&) {
  return Unapplied::kUnknown;
}

}  // namespace stockade::store

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "engine/git/host_git.h"
#include "engine/tasks/tasks.h"
#include "engine/workspace/ignored_paths.h"
#include "store/files/base_files.h"
#include "store/files/changes.h"
#include "store/files/git_context.h"
#include "store/layers/view.h"

namespace stockade::engine {

class WorkspaceState;

// Why an apply holds a change back. No request releases kHidden or the reasons after it.
enum class Hold : uint8_t {
  kNone,
  kKept,       // The change deletes a file whose content may be in a path that is held back.
  kIgnored,    // Git ignores the path.
  kProtected,  // The path makes the host run code. See Protection.
  kHidden,     // The policy hid the host's file at this path from the task.
  kOversized,  // The path is too large or too deep to be read.
};
std::string_view hold_name(Hold hold);

// Which of a task's changes the user asks for.
struct Selection {
  std::vector<std::string> paths;  // With no paths, every change is asked for.
  bool with_ignored = false;
  bool with_protected = false;
};

// The changes at or beneath one path that are held back for one reason.
struct HeldGroup {
  std::string path;
  Hold hold;
  size_t count;
  std::string held_in;  // For Hold::kKept, the held path that may have the deleted file's content.
  bool is_by_host = false;  // Only the host's present settings protect the path.
};

// The changes at or beneath one path that only rules which the task added ignore.
struct NewlyIgnored {
  std::string path;
  size_t count = 0;
  bool is_written = false;
};

// A task's changes, sorted into those that an apply would write and those that it would hold back.
// Unless it is for an apply, nothing on the host has a say in that.
//
// The task's files cannot change while a Review lives: a running task is frozen, and an ended task
// cannot be resumed or removed.
class Review {
 public:
  struct Item {
    store::Change change;
    std::string path;  // Relative to the workspace. A worktree's repository is ".git".
    Hold hold = Hold::kNone;
    std::string group;    // The path under which a held change, or git's own data, is counted.
    std::string held_in;  // As in HeldGroup.
    std::string ignored_under;  // The topmost ignored directory above `path`, or `path` itself.
    std::string newly_ignored_under;    // The same, if the base's rules do not ignore `path`.
    bool is_protected = false;          // True even if `hold` is kIgnored.
    bool is_protected_by_host = false;  // As HeldGroup::is_by_host.
    bool is_chosen = false;             // An apply writes this change.
    bool is_asked_for = false;          // The selection's paths cover `path`.
    bool is_named = false;              // One of the selection's paths is exactly `path`.
    // What the host may have in place of the base's version. See unlisted_changes.h.
    std::optional<store::Content> replaces;
    bool has_other_base = false;  // An apply of a checkpoint wrote the path, after the base.
    bool was_applied_by_checkpoint = false;     // It wrote this very version.
    std::optional<store::Content> merged_into;  // As in Baseline::Entry, for that apply.
  };

  struct Options {
    const store::TaskRecord* from;  // If not null, this task's files take the place of the base.
    bool is_for_apply;              // The host's present settings and files have a say too.
  };

  // Throws if the selection names a path at which the task changed nothing.
  Review(const Context& context, const store::TaskRecord& record, const Selection& selection,
         const Options& options = {});
  Review(const Review&) = delete;
  Review& operator=(const Review&) = delete;

  const Context& context() const { return context_; }
  const store::Definition& definition() const { return definition_; }
  const Selection& selection() const { return selection_; }
  const HostGit& git() const { return git_; }
  const store::GitContext& git_context() const { return git_context_; }
  int layers() const { return locked_.layers.get(); }

  const std::vector<Item>& items() const { return items_; }
  std::vector<HeldGroup> held_back() const;
  std::vector<NewlyIgnored> newly_ignored() const;
  // Whether the task passed its checks. Ignore rules that it added then hold nothing back.
  bool is_verified() const { return is_verified_; }
  bool leaves_nothing() const;  // Whether every change is chosen.

  // The copied directory that holds `change`, as the task left it.
  const store::View& view(const store::Change& change) const { return views_.at(change.root); }
  // The same directory as the change was measured against.
  const store::View& base_view(const store::Change& change) const;
  // The same directory as it is on the host now, read with the caller's rights.
  const store::View& host_view(const store::Change& change) const;
  std::string path_of(const store::Change& change) const;  // As Item::path.
  std::string host_path_of(const store::Change& change) const;
  // The reverse of host_path_of(), for a path beneath a root. Only `root` and `path` are set.
  store::Change change_at(const std::string& host_path) const;
  // Returns the task's file for a change. Throws if the file's type differs from the change list.
  store::Node content_of(const Item& item) const;
  // Returns the text of a small file as the task left it, or "" if there is no such file. Returns
  // nothing if the task had no copy of that place.
  std::optional<std::string> read_as_left(const std::string& host_path) const;
  IgnoredPaths ignored_in_base() const;
  // Returns those of the files that are protected, whether or not the task changed them.
  std::set<std::string> protected_among(const std::set<std::string>& files) const;

 private:
  store::Changes compare_with(const store::TaskRecord& from, const store::TaskRecord& record);
  void classify(bool is_for_apply);
  void protect(const WorkspaceState& state, bool is_host);
  IgnoredPaths ignored_by(store::ReadText read) const;
  void find_ignored();
  void find_named_paths();
  void choose();
  void choose_backups();
  void keep_sources_of_held_content();

  const Context& context_;
  LockedLayers locked_;
  store::Definition definition_;
  Selection selection_;
  policies::FilePolicy files_;
  HostGit git_;
  std::vector<store::View> views_;
  store::BaseFiles base_;
  store::GitContext git_context_;
  std::optional<LockedLayers> locked_from_;
  std::vector<store::View> from_views_;  // Empty without Options::from.
  bool is_verified_ = false;
  mutable std::map<size_t, store::View> host_views_;  // By root. Each is opened on first use.
  std::vector<Item> items_;
};

// The error for a task's file that differs from what the change list recorded.
Error tampering_error(const Review::Item& item);

}  // namespace stockade::engine

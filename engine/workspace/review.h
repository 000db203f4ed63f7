#pragma once

#include <string>
#include <vector>

#include "engine/git/host_git.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {

// Why a change is not written unasked.
enum class Hold : uint8_t {
  kNone,
  kKept,  // A deletion of a file whose content may be in a path that is held back.
  kIgnored,
  kProtected,
  kHidden,
  kOversized,
};
std::string_view hold_name(Hold hold);

struct Selection {
  std::vector<std::string> paths;  // None means all.
  bool with_ignored = false;
  bool with_protected = false;

  static Selection from(const cli::Invocation& invocation);
};

// The digest of a host's file or link; empty if the caller may not read it.
std::string digest_if_readable(const store::View& host, const std::optional<store::Node>& node);

// A task's change list, sorted into what apply would write and what it would hold back.
class Review {
 public:
  struct Item {
    store::Change change;
    std::string path;  // Relative to the workspace. A worktree's repository is ".git".
    Hold hold = Hold::kNone;
    std::string group;    // The directory that it is summed up under, if it is held or git's data.
    std::string held_in;  // As in Group.
    std::string ignored_under;  // The topmost path above it, or itself, that git ignores.
    bool is_protected = false;  // Even if it is held as ignored.
    bool is_chosen = false;
    bool is_asked_for = false;  // By the selection's paths.
    bool is_named = false;      // One of those paths is exactly its own.
  };
  struct Group {
    std::string path;
    Hold hold;
    size_t count;
    std::string held_in;  // For Hold::kKept, the path that may have its content.
  };

  Review(const Tasks& tasks, const store::TaskRecord& record, const Selection& selection);

  const store::Definition& definition() const { return definition_; }
  const HostGit& git() const { return git_; }
  int layers() const { return still_.layers.get(); }
  const std::vector<Item>& items() const { return items_; }
  std::vector<Group> held_back() const;
  const Selection& selection() const { return selection_; }
  bool leaves_nothing() const;  // Every change is chosen.
  const store::View& view(const store::Change& change) const { return views_.at(change.root); }
  std::string host_path_of(const store::Change& change) const;
  // The node that a change wants. Throws if it is no longer what the list says.
  store::Node content_of(const Item& item) const;
  // The text of a small file at a host path, as the task left it.
  std::string read_as_left(const std::string& host_path) const;

 private:
  void classify();
  void spare_tracked_files();
  void find_named_paths(const Selection& selection);
  void choose(const Selection& selection);
  void choose_backups();
  void keep_sources_of_held_content();

  StillLayers still_;
  store::Definition definition_;
  Selection selection_;
  policies::FilePolicy files_;
  HostGit git_;
  std::vector<store::View> views_;
  std::vector<Item> items_;
};

}  // namespace stockade::engine

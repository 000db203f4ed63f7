#pragma once

#include <string>
#include <vector>

#include "client/tasks/tasks.h"

namespace stockade {

// Why a change is not written unasked.
enum class Hold : uint8_t { kNone, kIgnored, kProtected, kHidden, kOversized };
std::string_view hold_name(Hold hold);

struct Selection {
  std::vector<std::string> paths;  // None means all.
  bool with_ignored = false;
  bool with_protected = false;

  static Selection from(const Invocation& invocation);
};

// A task's change list, sorted into what apply would write and what it would hold back.
class Review {
 public:
  struct Item {
    Change change;
    std::string path;  // Relative to the workspace. A worktree's repository is ".git".
    Hold hold = Hold::kNone;
    std::string group;  // The directory that it is summed up under, if it is held or git's data.
    std::string ignored_under;  // The topmost path above it, or itself, that git ignores.
    bool is_chosen = false;
    bool is_asked_for = false;  // By the selection's paths.
  };
  struct Group {
    std::string path;
    Hold hold;
    size_t count;
  };

  Review(const Tasks& tasks, const TaskRecord& record, const Selection& selection);

  const Definition& definition() const { return definition_; }
  const std::vector<Item>& items() const { return items_; }
  std::vector<Group> held_back() const;
  bool leaves_nothing() const;  // Every change is chosen.
  const View& view(const Change& change) const { return views_.at(change.root); }
  // The node that a change wants. Throws if it is no longer what the list says.
  Node content_of(const Item& item) const;
  // The text of a small file at a host path, as the task left it.
  std::string read_as_left(const std::string& host_path) const;

 private:
  void classify();
  void spare_tracked_files();
  void choose(const Selection& selection);

  StillLayers still_;
  Definition definition_;
  std::vector<View> views_;
  std::vector<Item> items_;
};

}  // namespace stockade

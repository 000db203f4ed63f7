#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "store/layers/layer_store.h"
#include "store/layers/manifest.h"
#include "store/layers/view.h"

namespace stockade::supervisor {

// Keeps git's index valid in a frozen base. A copy has another inode, ctime and owner than the
// index records, so git would read every file again. A corrected index has the copy's status in
// each entry that was valid on the host, and git still makes all of its usual comparisons.
//
// Corrected indexes lie in a tree beside the layer that has the originals, and go with that layer.
// The tree is mounted just above the layer, but is in no stack, so it never shows as a change.
// Without it git is slower, and no less right.
class CorrectedIndexes {
 public:
  struct Settings {
    Caller caller;
    Owner inside;  // The task's user, as the task sees it.
    bool privileged;
    // The lowest layer of the workspace's base. A linked worktree's index lies in another base.
    std::string workspace_layer;
  };
  struct NewBase {
    store::Layers layers;
    store::Manifest manifest;  // The host's files as they were copied.
  };

  CorrectedIndexes(store::LayerStore store, Settings settings)
      : store_(std::move(store)), settings_(std::move(settings)) {}

  // Corrects the indexes that no earlier start has, up to a total size, with the caller's ids.
  void add(const std::vector<NewBase>& bases) const;
  // Returns the trees for a base, relative to the layer store, by the layer that each belongs on.
  std::map<std::string, std::string> trees_for(const store::Layers& base) const;

 private:
  std::string tree_path(const store::Layers& base, size_t layer) const;
  store::View view_of(const store::Layers& base) const;

  store::LayerStore store_;
  Settings settings_;
};

}  // namespace stockade::supervisor

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/layers/layer_store.h"
#include "supervisor/files/staging.h"

namespace stockade::supervisor {

// Mounts a stack of layers under a writable upper layer. Each layer is idmapped from the ids that
// it was written with to this run's, so a fork changes no file's owner and copies nothing.
class StackMounter {
 public:
  StackMounter(Staging& staging, store::LayerStore store)
      : staging_(staging), store_(std::move(store)) {}

  struct Request {
    std::string name;       // Of the upper layer, which is made if it is missing.
    store::Stack& stack;    // If the files have to be copied, this is changed to say so.
    struct stat top{};      // For a new upper layer, if the stack has no layer to be like.
    std::vector<int> live;  // Lower layers to put beneath the stack, such as a download cache.
    int task_upper = -1;    // For a check: the task's upper layer, to put on top of the stack.
    std::map<std::string, std::string> index_trees;  // As CorrectedIndexes::trees_for returns.
  };

  // Returns nothing if no overlay can be mounted.
  std::optional<sandbox::Mount> try_overlay(const Request& request);
  // If no overlay can be mounted, this copies the stack's files into the upper layer.
  sandbox::Mount mount(const Request& request);

  // Opens the layers that an overlay has beneath its upper layer, less the live ones, with the ids
  // that they have on the disk.
  std::vector<Fd> open_lower(const Request& request) const;

 private:
  int layers_written_by(Owner user, const std::string& name);
  int layers_of_base(const Request& request);
  int layers_of_image();
  std::optional<std::vector<Fd>> open_mapped(const Request& request);
  Fd open_upper(const Request& request, const std::vector<Fd>& lower) const;
  void copy_into_upper(const Request& request);

  Staging& staging_;
  store::LayerStore store_;
  // Idmapped mounts of the layer store, by the user that layers were written by and that they are
  // shown as. Each is -1 if the state directory cannot be idmapped.
  std::map<std::tuple<uid_t, gid_t, uid_t, gid_t>, int> mapped_;
};

}  // namespace stockade::supervisor

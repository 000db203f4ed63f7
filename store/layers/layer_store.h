#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/os/file_access.h"
#include "store/layers/stack.h"

namespace stockade::store {

// The state directory's layers/. A layer is a tree in the format of an overlay's layer, and never
// changes once a stack lists it. Bases, images, checkpoints, turns and forks are stacks of layers.
//
// A layer stays for as long as it has a holder: a task, a project's base or an image. Hold a layer
// before storing its id, and release it only once the id is no longer stored. A crash between the
// two steps then leaves only a needless hold, which sweep() removes.
class LayerStore {
 public:
  static constexpr const char* kDirectory = "layers";
  static constexpr const char* kTree = "tree";           // In a layer's directory.
  static constexpr const char* kIndexTrees = "indexes";  // Beside it. See CorrectedIndexes.

  explicit LayerStore(std::string state, const FileAccess& access = FileAccess::direct())
      : state_(std::move(state)), access_(&access) {}

  Fd directory() const;                                 // O_PATH. Makes layers/ if it is missing.
  static std::string tree_path(const std::string& id);  // Relative to directory().

  // Returns the trees of the layers, in order. A layer that has no tree counts as empty, and gives
  // an empty Fd. Throws if a layer has been removed.
  std::vector<Fd> open(const Layers& layers) const;

  // A new layer that has no tree yet. It is removed again unless keep() is called.
  class Draft {
   public:
    Draft(const LayerStore& store, std::string holder);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    int directory() const { return directory_.get(); }  // Make kTree in this.
    const std::string& id() const { return id_; }
    std::string keep();  // Returns the id. The holder now holds the layer.

   private:
    const LayerStore& store_;
    std::string holder_;
    std::string id_;
    Fd directory_;
  };

  // Makes the directory `name` of `parent`, which must be on the disk already, the tree of the
  // layer `id`. If that layer exists, it only gains the holders, and the directory stays where it
  // is.
  void adopt(int parent, const std::string& name, const std::string& id,
             const std::vector<std::string>& holders) const;
  bool has_tree(const std::string& id) const;
  // Returns false, and may hold nothing, unless the layer exists and has its tree.
  bool try_hold(const std::string& id, const std::string& holder) const;
  // Throws an error with the code ENOENT if a layer has been removed.
  void hold(const std::vector<std::string>& ids, const std::string& holder) const;
  // Also removes each layer that has no other holder. This works on a full disk.
  void release(const std::vector<std::string>& ids, const std::string& holder) const;
  bool is_held_by(const std::string& id, const std::string& holder) const;
  std::vector<std::string> holders(const std::string& id, size_t most = SIZE_MAX) const;
  bool is_held_only_by(const std::string& id, const std::string& holder) const;
  // Releases each hold for which `is_needed` returns false, and removes what crashes have left.
  void sweep(
      const std::function<bool(const std::string& id, const std::string& holder)>& is_needed) const;

  uint64_t size(const std::string& id) const;  // Disk space in bytes. It is measured only once.
  uint64_t size_or_zero(const std::string& id) const;  // 0 if it is gone or cannot be read.
  // Returns the bytes that release() would free.
  uint64_t size_held_only_by(const std::vector<std::string>& ids, const std::string& holder) const;
  // Removes a directory from a layer, or with "" all its files. This is the one change that a layer
  // allows. Only its sole holder may make it, and must keep others from reading it meanwhile.
  void remove_within(const std::string& id, const std::string& path) const;

  // A layer is written without waiting for the disk. sync() waits, so that the layer outlasts a
  // loss of power.
  void sync(const std::string& id) const;
  bool is_synced(const std::string& id) const;

 private:
  std::string path_of(const std::string& id) const;
  void remove_if_unheld(int layers, const std::string& id) const;

  std::string state_;
  const FileAccess* access_;
};

// Waits until all that is beneath a directory is on the disk.
void sync_tree(int directory);

}  // namespace stockade::store

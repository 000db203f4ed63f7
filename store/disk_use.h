#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "store/layers/layer_store.h"
#include "store/task_record.h"

// How much of the disk tasks and bases take, given that they share layers.
namespace stockade::store {

// Returns the size of an ended task's own directory, which leaves out every layer.
uint64_t directory_bytes(const TaskRecord& record, const Result& result);

// The total size of a set of layers, in which each layer counts once.
class LayerTally {
 public:
  explicit LayerTally(const std::string& state) : store_(state) {}

  uint64_t total() const { return total_; }
  // Adds layers that a stack lists. Those of an image count as nothing, since only `image rm` can
  // remove them.
  void add(const std::vector<std::string>& ids);
  void exempt(const std::vector<std::string>& ids);  // These count as nothing from now on.
  // Lowers the total by what those layers have lost, or by all of a layer that has been removed.
  void recount(const std::vector<std::string>& ids);
  uint64_t bytes_of(const std::vector<std::string>& ids) const;

 private:
  LayerStore store_;
  std::map<std::string, uint64_t> bytes_;
  uint64_t total_ = 0;
};

}  // namespace stockade::store

#include "store/disk_use.h"

#include <algorithm>

#include "base/error.h"
#include "store/layers/image_layers.h"

namespace stockade::store {

// The result's figure is from the seal. A fork or a checkpoint may since have moved all the upper
// layers into the layer store, and what they leave is quick to walk.
uint64_t directory_bytes(const TaskRecord& record, const Result& result) try {
  const Stacks stacks = record.definition().stacks;
  const Fd files = record.layers();
  const auto has_own_layers = [](const auto& named) { return !named.second.own.empty(); };
  const auto has_upper_files = [&](const auto& named) {
    const Fd upper = descend(files.get(), named.first);
    return upper && !is_empty_directory(upper.get());
  };
  const bool may_have_moved =
      std::ranges::any_of(stacks, has_own_layers) && std::ranges::none_of(stacks, has_upper_files);
  return may_have_moved ? tree_size(record.fd()) : result.stored_bytes;
} catch (const Error&) {
  return result.stored_bytes;
}

void LayerTally::add(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    const auto [layer, is_new] = bytes_.try_emplace(id, 0);
    if (!is_new || is_held_by_an_image(store_, id)) continue;
    layer->second = store_.size_or_zero(id);
    total_ += layer->second;
  }
}

void LayerTally::exempt(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) total_ -= std::exchange(bytes_[id], 0);
}

void LayerTally::recount(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    uint64_t& bytes = bytes_[id];
    if (bytes == 0) continue;
    const uint64_t lost = bytes - std::min(bytes, store_.size_or_zero(id));
    bytes -= lost;
    total_ -= lost;
  }
}

uint64_t LayerTally::bytes_of(const std::vector<std::string>& ids) const {
  uint64_t bytes = 0;
  for (const std::string& id : ids) {
    if (const auto layer = bytes_.find(id); layer != bytes_.end()) bytes += layer->second;
  }
  return bytes;
}

}  // namespace stockade::store

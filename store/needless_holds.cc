#include "store/needless_holds.h"

#include <algorithm>
#include <map>

#include "base/digest.h"
#include "base/error.h"
#include "base/image.h"
#include "base/path.h"
#include "store/files/task_stacks.h"
#include "store/layers/image_layers.h"
#include "store/layers/stored_base.h"

namespace stockade::store {
namespace {

// The holds of one holder. Each method keeps its locks until the holds are released, or the holder
// could come to need a layer between the decision and the release.
struct Holds {
  uint64_t release_for_task() {
    if (store.is_claimed(holder)) return 0;
    const std::optional<TaskRecord> record = store.open_task(holder);
    if (!record) return release();
    // The first look takes no lock, since a lock would be in the way of other commands.
    if (!record->is_whole() || !keep_those_not_in(layers_used_by(*record))) return 0;
    const Fd files = record->layers();
    if (!lock(record->fd(), LOCK_EX | LOCK_NB) || !lock(files.get(), LOCK_EX | LOCK_NB) ||
        store.is_claimed(holder) || record->definition().stored_format != Definition::kFormat)
      return 0;
    keep_those_not_in(layers_used_by(*record));
    return release();
  }

  uint64_t release_for_base() {
    const Fd directory = open_if_present(
        AT_FDCWD, format("{}/{}/{}", store.path(), StoredBase::kDirectory, holder), O_RDONLY);
    if (!directory) return release();
    if (!lock(directory.get(), LOCK_EX | LOCK_NB) || status_of(directory.get()).st_nlink == 0)
      return 0;
    const std::vector<std::string> listed =
        ids_of(Capture::layers_in(directory.get(), StoredBase::kManifestFile));
    keep_those_not_in({listed.begin(), listed.end()});
    return release();
  }

  // An import holds the layers before it stores the configuration, and locks images/ meanwhile.
  uint64_t release_for_image() const {
    const std::string config =
        format("{}/{}/{}", store.path(), Image::kConfigs, holder.substr(kImageHolderPrefix.size()));
    if (status_at(AT_FDCWD, config)) return 0;
    const Fd images = open_if_present(AT_FDCWD, join_path(store.path(), "images"), O_RDONLY);
    if ((images && !lock(images.get(), LOCK_EX | LOCK_NB)) || status_at(AT_FDCWD, config)) return 0;
    return release();
  }

  // Returns whether any layer is left.
  bool keep_those_not_in(const std::set<std::string>& used) {
    std::erase_if(layers, [&](const std::string& id) { return used.contains(id); });
    return !layers.empty();
  }

  uint64_t release() const {
    const LayerStore layer_store(store.path());
    const uint64_t bytes = layer_store.size_held_only_by(layers, holder);
    layer_store.release(layers, holder);
    return bytes;
  }

  const Store& store;
  const std::string& holder;
  std::vector<std::string> layers;
};

}  // namespace

uint64_t release_needless_holds(const Store& store) {
  std::map<std::string, std::vector<std::string>> layers_by_holder;
  LayerStore(store.path()).sweep([&](const std::string& id, const std::string& holder) {
    layers_by_holder[holder].push_back(id);
    return true;
  });
  uint64_t bytes = 0;
  for (auto& [holder, layers] : layers_by_holder) {
    Holds holds{store, holder, std::move(layers)};
    try {
      if (holder.starts_with(StoredBase::kNamePrefix)) {
        bytes += holds.release_for_base();
      } else if (holder.starts_with(kImageHolderPrefix)) {
        bytes += holds.release_for_image();
      } else if (from_hex(holder)) {
        bytes += holds.release_for_task();
      }
    } catch (const Error&) {
      continue;  // A task that is damaged, or a newer Stockade's, may need all that it holds.
    }
  }
  return bytes;
}

}  // namespace stockade::store

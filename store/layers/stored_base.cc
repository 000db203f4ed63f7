#include "store/layers/stored_base.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "store/layers/capture.h"

namespace stockade::store {

std::optional<StoredBase> StoredBase::find(const std::string& state, const std::string& name) {
  const Fd directory = open_if_present(AT_FDCWD, format("{}/{}/{}", state, kDirectory, name),
                                       O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!directory) return std::nullopt;
  return StoredBase{state, name, read_if_present(directory.get(), kSourceFile).value_or(""),
                    nanoseconds_of(status_of(directory.get()).st_mtim),
                    ids_of(Capture::layers_in(directory.get(), kManifestFile))};
}

std::vector<StoredBase> StoredBase::all(const std::string& state) {
  std::vector<StoredBase> bases;
  const Fd directory = open_if_present(AT_FDCWD, join_path(state, kDirectory), O_PATH);
  if (!directory) return bases;
  for (const std::string& name : list_directory(directory.get())) {
    if (!name.starts_with(kNamePrefix)) continue;
    if (std::optional<StoredBase> base = find(state, name)) bases.push_back(std::move(*base));
  }
  std::ranges::sort(bases, {}, &StoredBase::last_used);
  return bases;
}

bool StoredBase::has_lost_its_source() const {
  struct stat status{};
  if (lstat(source.c_str(), &status) == 0) return !S_ISDIR(status.st_mode);
  return errno == ENOENT || errno == ENOTDIR;
}

bool StoredBase::is_used_by_a_task() const {
  const LayerStore store(state);
  return std::ranges::any_of(
      layers, [&](const std::string& id) { return store.holders(id, 2).size() > 1; });
}

std::optional<uint64_t> StoredBase::remove() const {
  const Fd bases = open_at(AT_FDCWD, join_path(state, kDirectory), O_PATH);
  const Fd directory = open_if_present(bases.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!directory || !lock(directory.get(), LOCK_EX | LOCK_NB)) return std::nullopt;
  const struct stat status = status_of(directory.get());
  if (status.st_nlink == 0 || nanoseconds_of(status.st_mtim) != last_used) return std::nullopt;
  const LayerStore store(state);
  const std::vector<std::string> held = ids_of(Capture::layers_in(directory.get(), kManifestFile));
  const uint64_t bytes = store.size_held_only_by(held, name);
  remove_tree(directory.get(), kManifestFile);
  store.release(held, name);
  remove_tree(bases.get(), name);
  return bytes;
}

}  // namespace stockade::store

#include "store/temporary_files.h"

#include <unistd.h>

#include <algorithm>

#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::store {
namespace {

constexpr const char* kFreedMark = "tmp-freed";

struct TemporaryDirectory {
  std::string path;       // Within the layers.
  std::string set_aside;  // The name during removal. A fork does not copy this name.
};

// In an image, /tmp is part of the root's layer, and may hold the home or the working directory.
std::vector<TemporaryDirectory> temporary_directories(const TaskRecord& record, int layers) {
  const std::optional<Image> image =
      status_at(layers, kImageLayer) ? record.definition().image : std::nullopt;
  std::vector<TemporaryDirectory> directories;
  for (const auto& [layer, inside] : {std::pair{kTmpLayer, "/tmp"}, {kVarTmpLayer, "/var/tmp"}}) {
    if (image &&
        (path_within(image->account.home, inside) || path_within(image->directory, inside)))
      continue;
    directories.push_back({image ? format("{}{}", kImageLayer, inside) : layer,
                           format("{}freed-{}", kTransientPrefix, layer)});
  }
  return directories;
}

uint64_t bytes_beneath(int layers, const std::string& path) {
  const Fd directory = descend(layers, path);
  return directory ? tree_size(directory.get()) : 0;
}

// A tree of empty directories is mostly mount points of grants, and is not worth freeing.
bool holds_a_file(int layers, const std::string& path) {
  const Fd directory = descend(layers, path);
  if (!directory) return false;
  const std::vector<std::string> names = list_directory(directory.get());
  return std::ranges::any_of(names, [&](const std::string& name) {
    constexpr int kDeepestMountPoint = 16;
    const std::optional<struct stat> status = status_at(directory.get(), name);
    return status &&
           (!S_ISDIR(status->st_mode) || std::ranges::count(path, '/') > kDeepestMountPoint ||
            holds_a_file(layers, join_path(path, name)));
  });
}

}  // namespace

uint64_t temporary_bytes(const TaskRecord& record) {
  const Fd layers = descend(record.fd(), kFilesDirectory);
  if (!layers) return 0;
  uint64_t bytes = 0;
  for (const auto& [path, set_aside] : temporary_directories(record, layers.get())) {
    bytes += bytes_beneath(layers.get(), set_aside);
    if (holds_a_file(layers.get(), path)) bytes += bytes_beneath(layers.get(), path);
  }
  return bytes;
}

uint64_t free_temporary_files(const Store& store, const TaskRecord& record) {
  const Fd held = open_at(record.fd(), ".", O_RDONLY);
  if (!lock(held.get(), LOCK_EX | LOCK_NB) || store.is_claimed(record.id())) return 0;
  const uint64_t bytes = temporary_bytes(record);
  if (bytes == 0) return 0;
  const Fd layers = record.layers();
  const std::vector<TemporaryDirectory> directories = temporary_directories(record, layers.get());
  for (const auto& [path, set_aside] : directories) {
    remove_tree(layers.get(), set_aside);  // A removal that was cut short.
    if (!holds_a_file(layers.get(), path)) continue;
    const Fd parent = descend(layers.get(), parent_path(path));
    const std::string name = base_name(path);
    if (renameat(parent.get(), name.c_str(), layers.get(), set_aside.c_str()) < 0)
      remove_tree(parent.get(), name);  // On a full disk even a rename may fail.
  }
  const auto leave_mark = [&] {
    return Fd(openat(record.fd(), kFreedMark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  };
  leave_mark();

  // Downgrading the lock drops it for an instant. A resume that takes it then removes the rest.
  if (!lock(held.get(), LOCK_SH | LOCK_NB) || store.is_claimed(record.id())) return bytes;
  for (const TemporaryDirectory& directory : directories)
    remove_tree(layers.get(), directory.set_aside);
  leave_mark();  // The first try may have failed for want of an inode.
  Result result = record.result();
  result.stored_bytes -= std::min(bytes, result.stored_bytes);
  record.save(result);
  return bytes;
}

bool has_lost_temporary_files(const TaskRecord& record) {
  return !record.turn() && record.access().status_at(record.fd(), kFreedMark).has_value();
}

void forget_lost_temporary_files(const TaskRecord& record) {
  remove_tree(record.fd(), kFreedMark);
}

}  // namespace stockade::store

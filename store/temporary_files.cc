#include "store/temporary_files.h"

#include <unistd.h>

#include <algorithm>

#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/task_stacks.h"
#include "store/files/turns.h"
#include "store/layers/entry_copier.h"

namespace stockade::store {
namespace {

constexpr const char* kFreedMark = "tmp-freed";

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

// /tmp or /var/tmp of one task.
struct TemporaryDirectory {
  std::string stack;
  std::string inner;  // Its path in each layer of the stack. Empty unless the task has an image.
  std::string set_aside;  // The upper part's name during removal. A fork does not copy this name.
  bool has_upper_files = false;
  bool has_layers = false;
  std::vector<std::string> unshared;  // Layers with files there, which nothing else shows.
  std::vector<std::string> shared;    // Those that another task, or a turn, shows too.

  std::string upper_path() const { return inner.empty() ? stack : join_path(stack, inner); }
  std::string path_in(const std::string& layer) const {
    return inner.empty() ? LayerStore::tree_path(layer)
                         : join_path(LayerStore::tree_path(layer), inner);
  }
  bool has_files() const { return has_upper_files || !unshared.empty() || !shared.empty(); }
  // A shared layer of an image's root has other files too, so the task cannot give it up.
  bool is_in_shared_root() const { return !inner.empty() && !shared.empty(); }
};

// In an image, /tmp is part of the root's layer, and may hold the home or the working directory.
std::vector<TemporaryDirectory> temporary_directories(const TaskRecord& record, int files) {
  const Definition definition = record.definition();
  const std::optional<Image>& image = definition.image;
  const LayerStore store = record.layer_store();
  const std::set<std::string> of_turns = layers_of_turns(record);
  std::vector<TemporaryDirectory> directories;
  for (const auto& [name, inside] : {std::pair{kTmpLayer, "/tmp"}, {kVarTmpLayer, "/var/tmp"}}) {
    if (image &&
        (path_within(image->account.home, inside) || path_within(image->directory, inside)))
      continue;
    TemporaryDirectory& directory = directories.emplace_back(
        TemporaryDirectory{image ? image_stack_name(definition.stacks) : name,
                           image ? inside + 1 : "", format("{}freed-{}", kTransientPrefix, name)});
    directory.has_upper_files = holds_a_file(files, directory.upper_path());
    const auto stack = definition.stacks.find(directory.stack);
    if (stack == definition.stacks.end()) continue;
    directory.has_layers = !stack->second.own.empty();
    for (const std::string& id : ids_of(stack->second.own)) {
      if (!holds_a_file(store.directory().get(), directory.path_in(id))) continue;
      if (store.is_held_only_by(id, record.id()) && !of_turns.contains(id)) {
        directory.unshared.push_back(id);
      } else {
        directory.shared.push_back(id);
      }
    }
    if (directory.is_in_shared_root()) directory.unshared.clear();
  }
  return directories;
}

uint64_t bytes_in_layers(const TaskRecord& record, const TemporaryDirectory& directory,
                         const std::vector<std::string>& layers) {
  uint64_t bytes = 0;
  for (const std::string& id : layers)
    bytes += bytes_beneath(record.layer_store().directory().get(), directory.path_in(id));
  return bytes;
}

uint64_t bytes_in_upper(int files, const TemporaryDirectory& directory) {
  return bytes_beneath(files, directory.set_aside) +
         (directory.has_upper_files ? bytes_beneath(files, directory.upper_path()) : 0);
}

void set_upper_aside(int files, const TemporaryDirectory& directory, Marks marks) {
  remove_tree(files, directory.set_aside);  // A removal that was cut short.
  if (!(directory.inner.empty() ? directory.has_files() : directory.has_upper_files)) return;
  const Fd parent = descend(files, parent_path(directory.upper_path()));
  const std::string name = base_name(directory.upper_path());
  const std::optional<struct stat> old = status_at(parent.get(), name);
  if (renameat(parent.get(), name.c_str(), files, directory.set_aside.c_str()) < 0)
    remove_tree(parent.get(), name);  // On a full disk even a rename may fail.
  if (!old || !directory.is_in_shared_root()) return;
  // Without this, older versions of the files would show through from the shared layers.
  remove_tree(files, directory.set_aside);
  const Fd empty = make_directory(parent.get(), name, S_IRWXU);
  mark_opaque(empty.get(), marks);
  EntryCopier(files, EntryCopier::Attributes::kAll).finish_directory(-1, *old, empty.get());
}

// The files go before the definition is written, which a full disk would refuse.
void empty_layers(const TaskRecord& record, int files, const TemporaryDirectory& directory) {
  if (directory.inner.empty() ? !directory.has_layers || !directory.has_files()
                              : directory.unshared.empty())
    return;
  remove_tree(files, directory.set_aside);
  const LayerStore store = record.layer_store();
  for (const std::string& id : directory.unshared) store.remove_within(id, directory.inner);
  if (!directory.inner.empty()) return;
  Definition definition = record.definition();
  std::vector<std::string> dropped =
      ids_of(std::exchange(definition.stacks.at(directory.stack).own, {}));
  record.save_durably(definition);
  const std::set<std::string> used = layers_used_by(record);
  std::erase_if(dropped, [&](const std::string& id) { return used.contains(id); });
  store.release(dropped, record.id());
}

}  // namespace

uint64_t temporary_bytes(const TaskRecord& record) {
  const Fd files = descend(record.fd(), kFilesDirectory);
  if (!files) return 0;
  uint64_t bytes = 0;
  for (const TemporaryDirectory& directory : temporary_directories(record, files.get())) {
    bytes += bytes_in_upper(files.get(), directory) +
             bytes_in_layers(record, directory, directory.unshared);
    if (!directory.is_in_shared_root())
      bytes += bytes_in_layers(record, directory, directory.shared);
  }
  return bytes;
}

std::optional<uint64_t> free_temporary_files(const Store& store, const TaskRecord& record) {
  const Fd held = open_at(record.fd(), ".", O_RDONLY);
  if (!lock(held.get(), LOCK_EX | LOCK_NB) || store.is_claimed(record.id()) ||
      temporary_bytes(record) == 0)
    return std::nullopt;
  const Fd files = record.layers();
  const std::vector<TemporaryDirectory> directories = temporary_directories(record, files.get());
  const auto leave_mark = [&] {
    return Fd(openat(record.fd(), kFreedMark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  };
  leave_mark();
  uint64_t upper_bytes = 0;
  uint64_t layer_bytes = 0;
  for (const TemporaryDirectory& directory : directories) {
    upper_bytes += bytes_in_upper(files.get(), directory);
    layer_bytes += bytes_in_layers(record, directory, directory.unshared);
    set_upper_aside(files.get(), directory,
                    marks_of(record.definition().privileged, directory.stack));
    empty_layers(record, files.get(), directory);
  }

  // Commands that read the task need not wait for the rest. Downgrading the lock drops it for an
  // instant. A resume that takes it then removes the rest.
  if (!lock(held.get(), LOCK_SH | LOCK_NB) || store.is_claimed(record.id()))
    return upper_bytes + layer_bytes;
  for (const TemporaryDirectory& directory : directories)
    remove_tree(files.get(), directory.set_aside);
  leave_mark();  // The first try may have failed for want of an inode.
  Result result = record.result();
  if (layer_bytes == 0) {
    result.stored_bytes -= std::min(upper_bytes, result.stored_bytes);
  } else {
    result.stored_bytes = tree_size(record.fd());
  }
  record.save(result);
  return upper_bytes + layer_bytes;
}

bool has_lost_temporary_files(const TaskRecord& record) {
  return !record.turn() && record.access().status_at(record.fd(), kFreedMark).has_value();
}

void forget_lost_temporary_files(const TaskRecord& record) {
  remove_tree(record.fd(), kFreedMark);
}

}  // namespace stockade::store

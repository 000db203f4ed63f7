#include "store/layers/layer_store.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {
namespace {

// An empty file for each holder. Removing this directory fails while it has one, and making one
// fails once it has gone. So holding and releasing need no lock.
constexpr const char* kHolders = "holders";
constexpr const char* kSizeFile = "size";
constexpr const char* kSyncedMark = "synced";

int make_empty_file(int directory, const std::string& path) {
  const int result = mknodat(directory, path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  return result < 0 && errno == EEXIST ? 0 : result;
}

// Syncs the files one by one. Returns false, with the work undone, once `budget` of them are done.
bool sync_few_files(int directory, int& budget) {
  for (const std::string& name : list_directory(directory)) {
    const mode_t mode = status_at(directory, name).value().st_mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode)) continue;
    const Fd entry(openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!entry || --budget < 0) return false;
    if (S_ISREG(mode)) check(fsync(entry.get()), "sync {}", name);
    if (S_ISDIR(mode) && !sync_few_files(entry.get(), budget)) return false;
  }
  return true;
}

}  // namespace

LayerStore::Draft::Draft(const LayerStore& store, std::string holder)
    : store_(store), holder_(std::move(holder)), id_(hex(random_bytes(12))) {
  // Without the lock, a sweep could take the layer for a leftover before it has its holder.
  const Fd layers = open_at(store.directory().get(), ".", O_RDONLY);
  lock_or_give_up(layers.get(), LOCK_SH, "a clean-up of layers", {});
  directory_ = make_directory(layers.get(), id_, S_IRWXU);
  check(mkdirat(directory_.get(), kHolders, S_IRWXU), "make a layer");
  check(make_empty_file(directory_.get(), join_path(kHolders, holder_)), "make a layer");
}

LayerStore::Draft::~Draft() {
  try {
    if (directory_) store_.release({id_}, holder_);
  } catch (const Error&) {
    return;  // A sweep will remove it.
  }
}

std::string LayerStore::Draft::keep() {
  directory_.close();
  return id_;
}

Fd LayerStore::directory() const {
  const std::string path = join_path(state_, kDirectory);
  if (Fd present = access_->open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW))
    return present;
  make_directories(path, S_IRWXU);
  return access_->open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
}

std::string LayerStore::tree_path(const std::string& id) {
  return join_path(id, kTree);
}

std::string LayerStore::path_of(const std::string& id) const {
  return format("{}/{}/{}", state_, kDirectory, id);
}

std::vector<Fd> LayerStore::open(const Layers& layers) const {
  std::vector<Fd> trees;
  for (const Layer& layer : layers) {
    const std::string path = path_of(layer.id);
    trees.push_back(access_->open_if_present(AT_FDCWD, join_path(path, kTree),
                                             O_PATH | O_DIRECTORY | O_NOFOLLOW));
    if (!trees.back() && !access_->status_at(AT_FDCWD, path))
      throw Error(format("the layer {} is missing from {}", layer.id, state_),
                  "restore it from a backup, or remove the task", ENOENT);
  }
  return trees;
}

// The layer's lock keeps a removal from taking it for unheld before it has a holder.
void LayerStore::adopt(int parent, const std::string& name, const std::string& id,
                       const std::vector<std::string>& holders) const {
  const Fd layers = directory();
  for (;;) {
    if (mkdirat(layers.get(), id.c_str(), S_IRWXU) < 0 && errno != EEXIST)
      throw Error::from_errno(errno, "make a layer");
    const Fd layer = open_if_present(layers.get(), id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!layer) continue;
    lock_or_give_up(layer.get(), LOCK_EX, "the removal of a layer", {}, kImageWaitLimits);
    if (status_of(layer.get()).st_nlink == 0) continue;
    if (!status_at(layer.get(), kHolders)) {  // Anything here is left of a removal.
      for (const std::string& rest : list_directory(layer.get())) remove_tree(layer.get(), rest);
      check(mkdirat(layer.get(), kHolders, S_IRWXU), "make a layer");
    }
    const auto holds = [&](const std::string& holder) {
      const int result = make_empty_file(layer.get(), join_path(kHolders, holder));
      if (result < 0 && errno != ENOENT) throw Error::from_errno(errno, "hold a layer");
      return result == 0;
    };
    if (!std::ranges::all_of(holders, holds)) continue;
    if (status_at(layer.get(), kTree)) return;
    check(make_empty_file(layer.get(), kSyncedMark), "make a layer");
    check(renameat(parent, name.c_str(), layer.get(), kTree), "keep a layer");
    return;
  }
}

bool LayerStore::has_tree(const std::string& id) const {
  return access_->status_at(AT_FDCWD, join_path(path_of(id), kTree)).has_value();
}

bool LayerStore::try_hold(const std::string& id, const std::string& holder) const try {
  hold({id}, holder);
  return status_at(AT_FDCWD, join_path(path_of(id), kTree)).has_value();
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return false;
}

void LayerStore::hold(const std::vector<std::string>& ids, const std::string& holder) const {
  for (const std::string& id : ids) {
    check(make_empty_file(AT_FDCWD, format("{}/{}/{}", path_of(id), kHolders, holder)),
          "hold the layer {}", id);
  }
}

void LayerStore::release(const std::vector<std::string>& ids, const std::string& holder) const {
  if (ids.empty()) return;
  const Fd layers = directory();
  for (const std::string& id : ids) {
    const std::string holders = join_path(id, kHolders);
    unlinkat(layers.get(), join_path(holders, holder).c_str(), 0);
    if (unlinkat(layers.get(), holders.c_str(), AT_REMOVEDIR) == 0)
      remove_if_unheld(layers.get(), id);
  }
}

// The lock keeps two processes from removing one tree at once.
void LayerStore::remove_if_unheld(int layers, const std::string& id) const {
  const Fd layer = open_if_present(layers, id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (layer && lock(layer.get(), LOCK_EX | LOCK_NB) && status_of(layer.get()).st_nlink > 0 &&
      !status_at(layer.get(), kHolders))
    remove_tree(layers, id);
}

bool LayerStore::is_held_by(const std::string& id, const std::string& holder) const {
  return status_at(AT_FDCWD, format("{}/{}/{}", path_of(id), kHolders, holder)).has_value();
}

// A base's layer may have thousands of holders, and most callers need to know of only two.
std::vector<std::string> LayerStore::holders(const std::string& id, size_t most) const {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(
      opendir(join_path(path_of(id), kHolders).c_str()), closedir);
  if (!stream && errno != ENOENT && errno != ENOTDIR)
    throw Error::from_errno(errno, "list the holders of the layer " + id);
  std::vector<std::string> found;
  while (const dirent* entry = stream && found.size() < most ? readdir(stream.get()) : nullptr) {
    if (entry->d_name[0] != '.') found.emplace_back(entry->d_name);
  }
  return found;
}

bool LayerStore::is_held_only_by(const std::string& id, const std::string& holder) const {
  return holders(id, 2) == std::vector{holder};
}

void LayerStore::sweep(
    const std::function<bool(const std::string&, const std::string&)>& is_needed) const {
  const Fd layers = open_if_present(AT_FDCWD, join_path(state_, kDirectory), O_RDONLY);
  if (!layers) return;
  for (const std::string& id : list_directory(layers.get())) {
    const std::vector<std::string> found = holders(id);
    for (const std::string& holder : found) {
      if (!is_needed(id, holder)) release({id}, holder);
    }
    if (!found.empty()) continue;
    lock_or_give_up(layers.get(), LOCK_EX, "the making of a layer", {});
    unlinkat(layers.get(), join_path(id, kHolders).c_str(), AT_REMOVEDIR);
    lock(layers.get(), LOCK_UN);
    remove_if_unheld(layers.get(), id);
  }
}

uint64_t LayerStore::size(const std::string& id) const {
  const Fd layer = access_->open_at(AT_FDCWD, path_of(id), O_PATH | O_DIRECTORY);
  // Unlike the tree, these grow after the layer is made.
  const Fd indexes = access_->descend(layer.get(), kIndexTrees);
  const uint64_t of_indexes = indexes ? access_->tree_size(indexes.get()) : 0;
  if (const auto known =
          parse_number<uint64_t>(access_->read_if_present(layer.get(), kSizeFile).value_or("")))
    return *known + of_indexes;
  const Fd tree = access_->descend(layer.get(), kTree);
  if (!tree) return 0;
  const uint64_t bytes = access_->tree_size(tree.get());
  try {
    access_->replace_file(layer.get(), kSizeFile, std::to_string(bytes));
  } catch (const Error& error) {
    if (error.code() != ENOSPC && error.code() != EDQUOT) throw;
  }
  return bytes + of_indexes;
}

uint64_t LayerStore::size_or_zero(const std::string& id) const try {
  return size(id);
} catch (const Error&) {
  return 0;
}

uint64_t LayerStore::size_held_only_by(const std::vector<std::string>& ids,
                                       const std::string& holder) const {
  uint64_t bytes = 0;
  for (const std::string& id : ids) {
    if (is_held_only_by(id, holder)) bytes += size_or_zero(id);
  }
  return bytes;
}

void LayerStore::remove_within(const std::string& id, const std::string& path) const {
  const Fd layer = open_at(AT_FDCWD, path_of(id), O_PATH | O_DIRECTORY);
  remove_tree(layer.get(), kSizeFile);
  const Fd parent = descend(layer.get(), join_path(kTree, parent_path(path)));
  if (!parent) return;
  for (const std::string& name :
       path.empty() ? list_directory(parent.get()) : std::vector{base_name(path)})
    remove_tree(parent.get(), name);
  remove_tree(layer.get(), kSizeFile);  // Another process may have measured it meanwhile.
}

// syncfs also waits for whatever else has been written to that disk, so a small tree avoids it.
void sync_tree(int directory) {
  if (int budget = 32; !sync_few_files(directory, budget))
    check(syncfs(open_at(directory, ".", O_RDONLY).get()), "sync the disk");
}

void LayerStore::sync(const std::string& id) const {
  if (is_synced(id)) return;
  const Fd layer = open_at(AT_FDCWD, path_of(id), O_RDONLY | O_DIRECTORY);
  if (const Fd tree = descend(layer.get(), kTree)) sync_tree(tree.get());
  check(make_empty_file(layer.get(), kSyncedMark), "sync a layer");
}

bool LayerStore::is_synced(const std::string& id) const {
  return status_at(AT_FDCWD, join_path(path_of(id), kSyncedMark)).has_value();
}

}  // namespace stockade::store

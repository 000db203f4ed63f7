#include "supervisor/files/hard_links.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"

namespace stockade::supervisor {
namespace {

// In a layer's directory, once its tree is known to have no hard link.
constexpr const char* kNoLinksMark = "no-hard-links";

using NamesByFile = std::map<std::pair<dev_t, ino_t>, std::vector<std::string>>;

bool has_other_names(const struct stat& status) {
  return !S_ISDIR(status.st_mode) && !store::is_whiteout(status) && status.st_nlink > 1;
}

bool holds_hard_link(int directory, int depth) {
  return std::ranges::any_of(list_directory(directory), [&](const std::string& name) {
    const std::optional<struct stat> status = status_at(directory, name);
    if (!status || !S_ISDIR(status->st_mode)) return status && has_other_names(*status);
    const Fd inner = depth < kMaxTreeDepth ? descend(directory, name) : Fd();
    return inner && holds_hard_link(inner.get(), depth + 1);
  });
}

bool layer_holds_hard_link(int layers, const std::string& id) {
  const std::string mark = join_path(id, kNoLinksMark);
  if (status_at(layers, mark)) return false;
  const Fd tree = descend(layers, store::LayerStore::tree_path(id));
  if (tree && holds_hard_link(tree.get(), 0)) return true;
  mknodat(layers, mark.c_str(), S_IFREG | S_IRUSR, 0);  // Without it, the tree is walked again.
  return false;
}

void find_linked_names(const store::View& view, const store::Node& directory,
                       const std::string& path, int depth, NamesByFile& found) {
  for (const std::string& name : view.names(directory)) {
    const std::optional<store::Node> node = view.child(directory, name);
    if (node && has_other_names(node->status))
      found[{node->status.st_dev, node->status.st_ino}].push_back(join_path(path, name));
    if (node && node->is_directory() && depth < kMaxTreeDepth)
      find_linked_names(view, *node, join_path(path, name), depth + 1, found);
  }
}

// The name is replaced in one step, and its directory keeps its times.
void link_again(int overlay, const std::string& first, const std::string& other) {
  const Fd from = descend(overlay, parent_path(first));
  const Fd to = descend(overlay, parent_path(other));
  const struct stat before = status_of(to.get());
  const std::string draft = ".stockade-link-" + hex(random_bytes(8));
  check(linkat(from.get(), base_name(first).c_str(), to.get(), draft.c_str(), 0), "link {}", other);
  check(renameat(to.get(), draft.c_str(), to.get(), base_name(other).c_str()), "link {}", other);
  const std::array<timespec, 2> times = {before.st_atim, before.st_mtim};
  check(utimensat(to.get(), ".", times.data(), 0), "date the directory of {}", other);
}

}  // namespace

void keep_hard_links(int overlay, const store::LayerStore& store, const store::Layers& own,
                     int task_upper, store::Marks marks) {
  if (own.empty() && task_upper < 0) return;
  const Fd layers = store.directory();
  const auto has_link = [&](const store::Layer& layer) {
    return layer_holds_hard_link(layers.get(), layer.id);
  };
  if (std::ranges::none_of(own, has_link) && (task_upper < 0 || !holds_hard_link(task_upper, 0)))
    return;
  std::vector<Fd> trees = store.open(own);
  if (task_upper >= 0) trees.insert(trees.begin(), duplicate(task_upper));
  const store::View view(std::move(trees), {}, marks);
  NamesByFile found;
  find_linked_names(view, view.root(), "", 0, found);
  for (const auto& [file, names] : found) {
    for (size_t index = 1; index < names.size(); ++index)
      link_again(overlay, names[0], names[index]);
  }
}

}  // namespace stockade::supervisor

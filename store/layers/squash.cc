#include "store/layers/squash.h"

#include <algorithm>

#include "base/path.h"
#include "store/layers/entry_copier.h"

namespace stockade::store {
namespace {

// Writes one layer that has the effect of several.
class LayerMerger {
 public:
  LayerMerger(const LayerStore& store, const Layers& merged, const Beneath& beneath, Marks marks,
              int tree)
      : merged_(merged),
        view_(store.open(merged), {}, marks),
        beneath_(store.open(beneath.layers), {}, marks),
        is_beneath_unknown_(beneath.is_unknown),
        has_nothing_beneath_(beneath.layers.empty() && !beneath.is_unknown),
        marks_(marks),
        tree_(tree),
        copier_(tree, EntryCopier::Attributes::kWithoutMarks) {}

  void run() {
    if (view_.has_layers()) merge_directory(view_.root(), tree_, "", 0);
  }

 private:
  void use_owners_of(const Node& node) {
    copier_.owners =
        OwnerMap::between_runs(merged_[node.parts.front().layer].user, merged_.front().user);
  }

  void merge_directory(const Node& directory, int copy, const std::string& path, int depth) {
    check_depth(depth, path);
    std::optional<Node> lower =
        directory.base_path ? beneath_.find(*directory.base_path) : std::nullopt;
    if (lower && !lower->is_directory()) lower.reset();
    for (const std::string& name : view_.names(directory)) {
      const std::optional<Node> child = view_.child(directory, name);
      if (!child) {
        // The kernel would list a whiteout that covers nothing as a file.
        if ((directory.base_path && is_beneath_unknown_) || (lower && beneath_.child(*lower, name)))
          make_whiteout(copy, name);
      } else if (child->is_directory()) {
        const Fd inner = make_directory(copy, name, S_IRWXU);
        mark(inner.get(), *child, directory, name);
        merge_directory(*child, inner.get(), join_path(path, name), depth + 1);
      } else {
        use_owners_of(*child);
        copier_.copy(EntryCopier::open_source(*child).get(), child->status, copy,
                     join_path(path, name));
      }
    }
    use_owners_of(directory);
    copier_.finish_directory(EntryCopier::open_source(directory).get(), directory.status, copy);
  }

  void mark(int copy, const Node& child, const Node& parent, const std::string& name) const {
    if (has_nothing_beneath_) return;
    if (!child.base_path) {
      if (parent.base_path) mark_opaque(copy, marks_);
    } else if (!parent.base_path || *child.base_path != join_path(*parent.base_path, name)) {
      mark_redirect(copy, *child.base_path);
    }
  }

  const Layers& merged_;
  View view_;
  View beneath_;
  bool is_beneath_unknown_;
  bool has_nothing_beneath_;
  Marks marks_;
  int tree_;
  EntryCopier copier_;
};

struct LayerRun {
  size_t first = 0;
  size_t count = 0;
};

// Returns the longest run of neighbours in the smallest class of size that has a run of four.
LayerRun cheapest_run(const std::vector<uint64_t>& sizes) {
  constexpr size_t kShortestRun = 4;
  for (uint64_t largest = 64 << 10;; largest *= 4) {
    LayerRun best;
    LayerRun current;
    for (size_t index = 0; index < sizes.size(); ++index) {
      current = sizes[index] > largest ? LayerRun{index + 1, 0}
                                       : LayerRun{current.first, current.count + 1};
      if (current.count > best.count) best = current;
    }
    if (best.count >= kShortestRun) return best;
  }
}

}  // namespace

Layers squash(const LayerStore& store, Layers layers, const Beneath& beneath, Marks marks,
              const std::string& holder) {
  while (layers.size() > kUsualDepth) {
    std::vector<uint64_t> sizes;
    for (const Layer& layer : layers) sizes.push_back(store.size(layer.id));
    const LayerRun run = cheapest_run(sizes);
    const auto first = layers.begin() + static_cast<ptrdiff_t>(run.first);
    const auto last = first + static_cast<ptrdiff_t>(run.count);
    const Layers merged(first, last);
    Beneath rest{Layers(last, layers.end()), beneath.is_unknown};
    std::ranges::copy(beneath.layers, std::back_inserter(rest.layers));

    LayerStore::Draft draft(store, holder);
    const Fd tree = make_directory(draft.directory(), LayerStore::kTree, S_IRWXU);
    LayerMerger(store, merged, rest, marks, tree.get()).run();
    // Files that were safe from a loss of power must stay so.
    if (std::ranges::any_of(merged, [&](const Layer& one) { return store.is_synced(one.id); }))
      store.sync(draft.id());
    *first = {draft.keep(), merged.front().user};
    layers.erase(first + 1, last);
  }
  return layers;
}

}  // namespace stockade::store

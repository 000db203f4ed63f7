#include "store/files/applied_layers.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/json.h"
#include "base/path.h"
#include "store/files/baseline.h"
#include "store/files/hashed_view.h"
#include "store/files/task_stacks.h"
#include "store/layers/entry_copier.h"
#include "store/layers/squash.h"

namespace stockade::store {
namespace {

// In a task's directory: stacks with the applied layers, and the digest of the baseline that they
// were made from.
constexpr const char* kAppliedStacks = "applied-stacks.json";

// Writes one layer with the applied version of each path of one root.
class AppliedWriter {
 public:
  // A real copy may be on a file system that can hold no whiteout, so its layer is a whole tree.
  AppliedWriter(HashedView task, View earlier, bool is_whole, LayerDigests digests)
      : task_(std::move(task)),
        earlier_(std::move(earlier)),
        is_whole_(is_whole),
        digests_(std::move(digests)) {}

  // Passes over a path of which the task no longer has the applied version.
  void add(const std::string& path, const Content& applied) {
    std::optional<Node> node = task_.view().find(path);
    if (node && Content::type_of(node->status.st_mode) == Content::Type::kSpecial) node.reset();
    const Content own = task_.content_of(node);
    if (own.type != applied.type || own.digest != applied.digest) return;
    applied_[path] = applied;
    for (std::string inner = path; !inner.empty(); inner = parent_path(inner))
      names_[parent_path(inner)].insert(base_name(inner));
  }

  bool empty() const { return applied_.empty(); }

  void write(int tree, bool keeps_owners) {
    copier_.emplace(tree, EntryCopier::Attributes::kOfHost);
    if (!keeps_owners) copier_->owners = OwnerMap::own();
    const Node top = earlier_.root();
    write_directory(&top, top.status, tree, "");
    digests_.save();
  }

 private:
  void write_directory(const Node* earlier, const struct stat& status, int copy,
                       const std::string& directory) {
    check_depth(static_cast<int>(std::ranges::count(directory, '/')), directory);
    std::set<std::string> names = names_[directory];
    if (is_whole_ && earlier) names.merge(earlier_.names(*earlier));
    for (const std::string& name : names) {
      write_entry(earlier ? earlier_.child(*earlier, name) : std::nullopt, copy,
                  join_path(directory, name));
    }
    copier_->finish_directory(-1, status, copy);
  }

  void write_entry(const std::optional<Node>& earlier, int parent, const std::string& path) {
    const auto found = applied_.find(path);
    const Content* applied = found == applied_.end() ? nullptr : &found->second;
    const Node* directory = earlier && earlier->is_directory() ? &*earlier : nullptr;
    const auto descend_with = [&](const struct stat& status) {
      write_directory(directory, status, make_directory(parent, base_name(path), S_IRWXU).get(),
                      path);
    };
    if (applied && applied->exists()) {
      const Node node = task_.view().find(path).value();
      struct stat status = node.status;
      status.st_mode = (status.st_mode & S_IFMT) | applied->mode;
      status.st_nlink = 1;
      if (node.is_directory()) return descend_with(status);
      copier_->copy(EntryCopier::open_source(node).get(), status, parent, path);
      if (node.is_file()) digests_.add(status_at(parent, base_name(path)).value(), applied->digest);
    } else if (applied && (!earlier || is_gone(*earlier, path))) {
      if (earlier && !is_whole_) make_whiteout(parent, base_name(path));
    } else if (directory) {
      descend_with(directory->status);
    } else if (const auto own = task_.view().find(path);
               own && own->is_directory() && names_.contains(path)) {
      descend_with(own->status);
    } else if (earlier && is_whole_) {
      copier_->copy_tree(earlier_, *earlier, parent, path);
    }
  }

  // An apply leaves a deleted directory on the host if it holds a deletion that was held back.
  bool is_gone(const Node& earlier, const std::string& path) const {
    const auto applied = applied_.find(path);
    if (applied == applied_.end() || applied->second.exists()) return false;
    return !earlier.is_directory() ||
           std::ranges::all_of(earlier_.names(earlier), [&](const std::string& name) {
             const std::optional<Node> child = earlier_.child(earlier, name);
             return !child || is_gone(*child, join_path(path, name));
           });
  }

  HashedView task_;
  View earlier_;  // The base, with what earlier runs applied.
  bool is_whole_;
  LayerDigests digests_;
  std::map<std::string, Content> applied_;
  std::map<std::string, std::set<std::string>> names_;  // By directory: what leads to those paths.
  std::optional<EntryCopier> copier_;
};

void add_applied_layer(const TaskRecord& record, const Definition& definition,
                       const CopiedRoot& root, const Baseline& baseline, Stack& stack) {
  const LayerStore store = record.layer_store();
  const Marks marks = marks_of(definition.privileged, root.layer);
  std::vector<Fd> own = store.open(stack.own);
  own.insert(own.begin(), descend(record.layers().get(), root.layer));
  View task(std::move(own), stack.is_real_copy ? std::vector<Fd>() : store.open(stack.base), marks);
  LayerStore::Draft draft(store, record.id());
  AppliedWriter writer(HashedView::of_task(record, root.layer, stack, std::move(task)),
                       base_view_of(record, definition, root.layer), stack.is_real_copy,
                       LayerDigests::of_layer(record, draft.id()));
  for (const auto& [path, entry] : baseline.entries()) {
    if (entry.applied && root_holding(definition, path) == &root)
      writer.add(path_within(path, root.source).value(), *entry.applied);
  }
  if (writer.empty()) return;
  writer.write(make_directory(draft.directory(), LayerStore::kTree, S_IRWXU).get(),
               definition.privileged);
  store.sync(draft.id());
  if (stack.is_real_copy) {
    stack.base = {{draft.keep()}};
    stack.applied.clear();
    stack.synced.clear();
    return;
  }
  stack.applied.insert(stack.applied.begin(), {draft.keep()});
  stack.applied = squash(store, stack.applied, {stack.latest_base()}, marks, record.id());
}

Value kept_applied_stacks(const TaskRecord& record) {
  const std::optional<std::string> text = record.read_if_present(kAppliedStacks);
  return text ? parse_byte_json(*text) : Value();
}

}  // namespace

void add_applied_layers(const TaskRecord& record, Stacks& stacks) {
  const Baseline baseline(record.layers().get());
  const auto is_applied = [](const auto& one) { return one.second.applied.has_value(); };
  if (std::ranges::none_of(baseline.entries(), is_applied)) return;
  const std::string digest = sha256_hex(baseline.to_text());
  Value kept = kept_applied_stacks(record);
  if (kept.is_null() || kept["baseline"].text() != digest) {
    const Definition definition = record.definition();
    Stacks made;
    for (const CopiedRoot& root : definition.roots) {
      Stack& stack = made[root.layer] = stacks.at(root.layer);
      add_applied_layer(record, definition, root, baseline, stack);
      stack.own.clear();
    }
    kept = Object{{"baseline", digest}, {"stacks", to_value(made)}};
    replace_file_durably(record.fd(), kAppliedStacks, to_byte_json(kept));
  }
  for (const auto& [name, stack] : stacks_from(kept["stacks"])) {
    stacks.at(name).applied = stack.applied;
    stacks.at(name).synced = stack.synced;
    if (stack.is_real_copy) stacks.at(name).base = stack.base;
  }
}

std::vector<std::string> applied_layers_of(const TaskRecord& record) {
  const Value kept = kept_applied_stacks(record);
  return kept.is_null() ? std::vector<std::string>() : ids_of(stacks_from(kept["stacks"]));
}

void forget_applied_paths(const TaskRecord& record, int files) {
  if (Baseline baseline(files); baseline.forget_applied()) baseline.save(files);
  remove_tree(record.fd(), kAppliedStacks);
}

}  // namespace stockade::store

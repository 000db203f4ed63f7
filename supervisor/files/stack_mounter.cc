#include "supervisor/files/stack_mounter.h"

#include <unistd.h>

#include <algorithm>

#include "store/files/task_stacks.h"
#include "store/layers/entry_copier.h"
#include "supervisor/files/hard_links.h"
#include "supervisor/files/layers.h"

namespace stockade::supervisor {

int StackMounter::layers_written_by(Owner user, const std::string& name) {
  const Owner ours = store::layer_user(staging_.identity().on_host(), true, name);
  const auto [known, is_new] = mapped_.try_emplace({user.uid, user.gid, ours.uid, ours.gid}, -1);
  if (!is_new) return known->second;
  sandbox::Mount mount =
      sandbox::Mount::bind(store_.directory().get(), "", sandbox::kReadOnlyMount);
  if (mount.try_idmap(sandbox::make_run_mapping(user, ours).get()))
    known->second = staging_.stage(std::move(mount));
  return known->second;
}

int StackMounter::layers_of_base(const Request& request) {
  if (store::is_image_stack(request.name)) return layers_of_image();
  const struct stat top = status_of(store_.open(request.stack.base).front().get());
  sandbox::Mount mount =
      sandbox::Mount::bind(store_.directory().get(), "", sandbox::kReadOnlyMount);
  return staging_.give_to_task(mount, top) ? staging_.stage(std::move(mount)) : -1;
}

// An image's files keep their owners, within the run's block of ids.
int StackMounter::layers_of_image() {
  const sandbox::Identity& identity = staging_.identity();
  const Fd mapping =
      sandbox::make_mount_mapping(identity.inside, identity, sandbox::OtherOwners::kInBlock);
  sandbox::Mount mount =
      sandbox::Mount::bind(store_.directory().get(), "", sandbox::kReadOnlyMount);
  return mount.try_idmap(mapping.get()) ? staging_.stage(std::move(mount)) : -1;
}

std::vector<Fd> StackMounter::open_lower(const Request& request) const {
  std::vector<Fd> lower = store_.open(request.stack.own);
  if (request.task_upper >= 0) lower.insert(lower.begin(), duplicate(request.task_upper));
  if (!request.stack.is_real_copy)
    std::ranges::move(store_.open(request.stack.base), std::back_inserter(lower));
  std::erase_if(lower, [](const Fd& layer) { return !layer; });
  return lower;
}

// Returns nothing if the state directory's file system cannot be idmapped.
std::optional<std::vector<Fd>> StackMounter::open_mapped(const Request& request) {
  const Fd unmapped = staging_.is_privileged() ? Fd() : store_.directory();
  std::vector<Fd> lower;
  if (request.task_upper >= 0) lower.push_back(duplicate(request.task_upper));
  const auto add = [&](int layers, const store::Layer& layer) {
    if (Fd tree = descend(layers, store::LayerStore::tree_path(layer.id)))
      lower.push_back(std::move(tree));
  };
  for (const store::Layer& layer : request.stack.own) {
    const int layers = unmapped ? unmapped.get() : layers_written_by(layer.user, request.name);
    if (layers < 0) return std::nullopt;
    add(layers, layer);
  }
  if (request.stack.is_real_copy || request.stack.base.empty()) return lower;
  const int layers = unmapped ? unmapped.get() : layers_of_base(request);
  if (layers < 0) return std::nullopt;
  for (const store::Layer& layer : request.stack.base) {
    if (const auto tree = request.index_trees.find(layer.id); tree != request.index_trees.end())
      lower.push_back(open_beneath(layers, tree->second, O_PATH | O_DIRECTORY));
    add(layers, layer);
  }
  return lower;
}

// An overlay's top directory has the attributes of the upper layer alone.
Fd StackMounter::open_upper(const Request& request, const std::vector<Fd>& lower) const {
  if (Fd upper = descend(staging_.files(), request.name)) return upper;
  const Owner user = staging_.identity().on_host();
  if (request.task_upper < 0 && request.stack.own.empty()) {
    return make_directory_like(staging_.files(), request.name,
                               lower.empty() ? request.top : status_of(lower.front().get()), user);
  }
  Fd upper = make_directory(staging_.files(), request.name, S_IRWXU);
  if (lower.empty()) return upper;
  const Fd model = open_at(lower.front().get(), ".", O_RDONLY);
  store::EntryCopier(upper.get(), store::EntryCopier::Attributes::kWithoutMarks)
      .finish_directory(model.get(), status_of(model.get()), upper.get());
  return upper;
}

std::optional<sandbox::Mount> StackMounter::try_overlay(const Request& request) {
  const std::optional<std::vector<Fd>> frozen = open_mapped(request);
  if (!frozen) return std::nullopt;
  const Fd upper = open_upper(request, *frozen);
  std::vector<int> lower = borrow(*frozen);
  lower.insert(lower.end(), request.live.begin(), request.live.end());
  if (lower.empty()) return sandbox::Mount::bind(upper.get(), "", sandbox::kWritableMount);
  const store::Marks marks = store::marks_of(staging_.is_privileged(), request.name);
  // An upper layer that is not empty is an earlier run's, which has dealt with the hard links.
  const bool is_new = list_directory(upper.get()).empty();
  std::optional<sandbox::Mount> overlay =
      staging_.try_overlay(std::move(lower), upper.get(), marks == store::Marks::kTrusted);
  if (overlay && is_new)
    keep_hard_links(overlay->fd(), store_, request.stack.own, request.task_upper, marks);
  return overlay;
}

sandbox::Mount StackMounter::mount(const Request& request) {
  if (std::optional<sandbox::Mount> overlay = try_overlay(request)) return std::move(*overlay);
  copy_into_upper(request);
  return sandbox::Mount::bind(staging_.files(), request.name, sandbox::kWritableMount);
}

// The copy takes the upper layer's place only once it is whole.
void StackMounter::copy_into_upper(const Request& request) {
  const Fd upper = descend(staging_.files(), request.name);
  if (upper && !is_empty_directory(upper.get()))
    throw Error("the earlier run's changes need an overlay, which cannot be had now",
                "fork the task instead");
  const store::View view(open_lower(request), {},
                         store::marks_of(staging_.is_privileged(), request.name));
  const std::string draft = staging_.new_name("copy");
  const Fd copy = make_directory(staging_.files(), draft, S_IRWXU);
  store::EntryCopier copier(copy.get(), store::EntryCopier::Attributes::kOfHost);
  copier.owners = store::OwnerMap::all_to(staging_.identity().on_host());
  copier.copy_contents(view, view.root(), copy.get(), "");
  check(renameat(staging_.files(), draft.c_str(), staging_.files(), request.name.c_str()),
        "keep a copy");
  request.stack.own.clear();
  request.stack.is_real_copy = true;
}

}  // namespace stockade::supervisor

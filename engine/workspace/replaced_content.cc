#include "engine/workspace/replaced_content.h"

#include "engine/workspace/git_roles.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

// Returns the content that it kept.
store::Content keep_node(const store::View& view, const std::optional<store::Node>& node,
                         ApplyHistory::Writer& kept) {
  if (!node || (!node->is_file() && !node->is_link())) return store::Content::of(view, node);
  if (node->status.st_size > store::kLargestChangedFile) return {store::Content::Type::kSpecial};
  if (node->is_link())
    return {store::Content::Type::kLink, 0, kept.add(store::View::link_target(*node))};
  return {store::Content::Type::kFile, node->status.st_mode & 0777,
          kept.add_file(view.open_file(*node).get())};
}

void keep_source(const Review& review, const store::Change& change, ApplyHistory::Writer& kept) {
  const std::optional<store::Node> node = review.view(change).find(change.path);
  if (node && node->status.st_size <= kLargestMergedFile)
    keep_node(review.view(change), node, kept);
}

bool is_of_lfs(const std::string& path) {
  const std::string repository = Protection::repository_of_data(path);
  return !repository.empty() && (path + "/").find("/lfs/", repository.size()) != std::string::npos;
}

}  // namespace

void keep_replaced_content(const Review& review, const ApplyPlan& plan, AccessCopier& copier,
                           bool keeps_sources, ApplyHistory::Writer& kept) {
  KeptApply& apply = kept.apply();
  for (const ApplyPlan::Write& write : plan.writes) {
    const store::Change& change = write.item->change;
    // A commit that is made before the undo may name the same object.
    if (!write.present && is_of_lfs(write.item->path)) continue;
    const store::View& host = review.host_view(change);
    const std::optional<store::Node> node = host.find(change.path);
    const std::string path = review.host_path_of(change);
    KeptApply::File& file = apply.files[path] = {keep_node(host, node, kept), change.wanted};
    if (file.before.type == store::Content::Type::kSpecial)
      review.context().notify(
          {format("{} is too large or of the wrong kind to be kept, so undo will not restore it",
                  write.item->path)});
    if (node && (node->is_file() || node->is_directory()) && file.before.type != file.after.type)
      file.access = copier.read(node->fd());
    if (!write.merged) apply.measured_from[path] = file.before;
    if (write.bytes()) {
      if (!file.after.digest.empty()) kept.add(*write.bytes());
    } else if (keeps_sources || !file.before.digest.empty()) {
      keep_source(review, change, kept);
    }
  }
  for (const auto& [path, merge] : plan.merges) {
    if (!merge.is_taken) continue;
    // The host's version had work of its own, so no later apply may simply replace it.
    apply.measured_from[path] = {store::Content::Type::kSpecial};
    if (keeps_sources) keep_source(review, review.change_at(path), kept);
  }
  for (const RepositoryPlan& one : plan.git.repositories) {
    KeptApply::Git& git =
        apply.repositories.emplace_back(one.location, one.now.head, one.merge.writes);
    git.operation =
        !one.operation.empty() ? one.operation : operation_on_host(review, one.location);
    for (const auto& [key, part] : one.merge.taken) git.measured_from[key] = part.from;
  }
}

}  // namespace stockade::engine

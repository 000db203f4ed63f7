#include "engine/workspace/change_set.h"

#include <unistd.h>

#include <array>

#include "base/path.h"
#include "policies/document.h"

namespace stockade::engine {
namespace {

policies::FilePolicy file_policy_of(const store::Definition& definition) {
  policies::Policy policy;
  policies::merge_document(policy, definition.policy, "the task's policy");
  return policy.files;
}

}  // namespace

std::string_view hold_name(Hold hold) {
  return std::array{"", "kept", "ignored", "protected", "hidden", "oversized"}.at(
      static_cast<size_t>(hold));
}

Error tampering_error(const ChangeSet::Item& item) {
  return Error(format("{} is no longer what the task left", item.path), "see stockade verify");
}

ChangeSet::ChangeSet(const Context& context, store::Definition definition)
    : context_(context),
      definition_(std::move(definition)),
      files_(file_policy_of(definition_)),
      git_(definition_.caller, files_) {}

bool ChangeSet::may_write_in(const store::Node& directory_of_target) const {
  const AsCaller as_caller(definition_.caller);
  return faccessat(directory_of_target.fd(), "", W_OK, AT_EACCESS | AT_EMPTY_PATH) == 0;
}

void ChangeSet::unlock_own_files() const {
  if (context_.launcher.empty()) return;
  std::set<std::string> seen;
  for (const Item& item : items_) {
    const size_t top = definition_.roots.at(item.change.root).source.size();
    for (std::string path = host_path_of(item.change);
         path.size() > top && seen.insert(path).second; path = parent_path(path)) {
      struct stat status{};
      if (lstat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
          (is_closed_to_owner(status, geteuid()) ||
           (S_ISDIR(status.st_mode) && (status.st_mode & S_IWUSR) == 0)))
        return Broker::direct().unlock_task_files();
    }
  }
}

void ChangeSet::add_items(store::Changes changes) {
  for (store::Change& change : changes) {
    std::string path = path_of(change);
    items_.push_back({std::move(change), std::move(path)});
  }
}

const store::View& ChangeSet::host_view(const store::Change& change) const {
  if (const auto open = host_views_.find(change.root); open != host_views_.end())
    return open->second;
  const store::CopiedRoot& root = definition_.roots.at(change.root);
  try {
    return host_views_
        .emplace(change.root, store::host_view_of(definition_, root, *context_.broker))
        .first->second;
  } catch (const Error& error) {
    if (error.code() != ENOENT) throw;
    throw error.with_cure("put the workspace back, or take the changes with stockade diff --patch");
  }
}

std::string ChangeSet::path_of(const store::Change& change) const {
  const store::CopiedRoot& root = definition_.roots.at(change.root);
  return join_path(
      root.is_repository ? ".git" : path_within(root.source, definition_.workspace_source).value(),
      change.path);
}

std::string ChangeSet::host_path_of(const store::Change& change) const {
  return join_path(definition_.roots.at(change.root).source, change.path);
}

store::Change ChangeSet::change_at(const std::string& host_path) const {
  const store::CopiedRoot* root = store::root_holding(definition_, host_path);
  if (!root) throw Error(format("{} is no path of the task's workspace", host_path));
  return {.root = static_cast<size_t>(root - definition_.roots.data()),
          .path = path_within(host_path, root->source).value()};
}

store::Node ChangeSet::content_of(const Item& item) const {
  std::optional<store::Node> node = view(item.change).find(item.change.path);
  if (node && store::Content::type_of(node->status.st_mode) == item.change.wanted.type)
    return std::move(*node);
  throw tampering_error(item);
}

}  // namespace stockade::engine

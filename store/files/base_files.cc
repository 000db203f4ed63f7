#include "store/files/base_files.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "store/files/task_stacks.h"

namespace stockade::store {
namespace {

struct PlaceInRoot {
  size_t root;
  std::string path;
};

std::optional<PlaceInRoot> place_in_root(const Definition& definition,
                                         const std::string& host_path) {
  for (size_t index = definition.roots.size(); index-- > 0;) {
    const CopiedRoot& root = definition.roots[index];
    const std::optional<std::string> path = path_within(host_path, root.source);
    if (!path) continue;
    const auto holds_path = [&](const auto& point) {
      return path_within(*path, point).has_value();
    };
    if (is_hidden(root.hidden, *path) || std::ranges::any_of(root.mount_points, holds_path)) break;
    return PlaceInRoot{index, *path};
  }
  return std::nullopt;
}

}  // namespace

BaseFiles::BaseFiles(const TaskRecord& record, const Definition& definition)
    : definition_(definition) {
  for (const CopiedRoot& root : definition.roots)
    views_.push_back(base_view_of(record, definition, root.layer));
}

bool BaseFiles::covers(const Definition& definition, const std::string& host_path) {
  return place_in_root(definition, host_path).has_value();
}

std::optional<Node> BaseFiles::find(const std::string& host_path) const {
  const std::optional<PlaceInRoot> place = place_in_root(definition_, host_path);
  return place ? views_[place->root].find(place->path) : std::nullopt;
}

std::vector<std::string> BaseFiles::names_in(const std::string& host_path) const {
  const std::optional<Node> node = find(host_path);
  if (!node || !node->is_directory()) return {};
  const std::set<std::string> names =
      views_[place_in_root(definition_, host_path).value().root].names(*node);
  return {names.begin(), names.end()};
}

Fd BaseFiles::open(const std::string& host_path) const {
  const std::optional<Node> node = find(host_path);
  if (!node || !node->is_file()) return {};
  return views_[place_in_root(definition_, host_path).value().root].open_file(*node);
}

std::string BaseFiles::read(const std::string& host_path) const {
  const Fd file = open(host_path);
  const bool is_small =
      file && status_of(file.get()).st_size <= static_cast<off_t>(kDefaultReadLimit);
  return is_small ? read_all(file.get()) : "";
}

std::string BaseFiles::resolve(std::string host_path) const {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::string step = host_path;
    std::optional<Node> node;
    while (covers(definition_, step) && !(node = find(step)) && step != "/")
      step = parent_path(step);
    if (!node || !node->is_link()) break;
    const std::string target = join_path(parent_path(step), View::link_target(*node));
    host_path = normal_path(join_path(target, path_within(host_path, step).value()));
  }
  return host_path;
}

}  // namespace stockade::store

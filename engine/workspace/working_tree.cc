#include "engine/workspace/working_tree.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/comparison.h"
#include "engine/workspace/git_roles.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {

store::Change WorkingTree::place_of(const std::string& path) const {
  return changes_.change_at(join_path(changes_.definition().workspace_source,
                                      join_path(repository_.location.work_tree, path)));
}

std::optional<store::Node> WorkingTree::in_source(const std::string& path) const {
  const store::Change place = place_of(path);
  return changes_.view(place).find(place.path);
}

std::optional<store::Node> WorkingTree::in_target(const std::string& path) const {
  const store::Change place = place_of(path);
  return changes_.host_view(place).find(place.path);
}

std::map<std::string, const ChangeSet::Item*> WorkingTree::items() const {
  std::map<std::string, const ChangeSet::Item*> items;
  for (const ChangeSet::Item& item : changes_.items()) {
    const std::optional<std::string> path = relative_to(item.path, repository_.location.work_tree);
    if (path && !item.change.is_implied && Protection::repository_of_data(item.path).empty())
      items[*path] = &item;
  }
  return items;
}

std::string WorkingTree::ask_setting(const char* key) const {
  const std::string tree =
      join_path(changes_.definition().workspace_source, repository_.location.work_tree);
  return std::string(trim(changes_.git().ask(tree, {"config", "--get", key}).output));
}

FileMatcher WorkingTree::matcher_for(std::set<std::string> paths) const {
  return {repository_.changes->objects(), std::move(paths), [this] {
            return is_among(lower_case(ask_setting("core.autocrlf")), "true input yes on 1");
          }};
}

// After an apply of a live task, both sides go on from what that wrote.
std::optional<CommitMerger::File> WorkingTree::starting_file(const std::string& path) const {
  const auto file_of = [](const store::Content& content, std::optional<std::string> bytes) {
    const char* mode = content.type == store::Content::Type::kLink ? "120000"
                       : (content.mode & S_IXUSR) != 0             ? "100755"
                                                                   : "100644";
    return bytes ? std::optional(CommitMerger::File{mode, std::move(*bytes)}) : std::nullopt;
  };
  const auto item = std::ranges::find(
      changes_.items(), join_path(repository_.location.work_tree, path), &ChangeSet::Item::path);
  if (item != changes_.items().end() && item->other_base)
    return file_of(*item->other_base, changes_.bytes_of(*item->other_base));
  const store::Change place = place_of(path);
  const store::View& base = changes_.base_view(place);
  const std::optional<store::Node> node = base.find(place.path);
  if (!node || (!node->is_link() && !node->is_file()) || node->status.st_size > kLargestMergedFile)
    return std::nullopt;
  return file_of({store::Content::type_of(node->status.st_mode), node->status.st_mode},
                 node->is_link() ? store::View::link_target(*node)
                                 : read_all(base.open_file(*node).get(), kLargestMergedFile));
}

RepositoryMerge::Inputs WorkingTree::merge_inputs(const GitState& start, const GitState& end,
                                                  const GitState& target) const {
  std::set<std::string> directories = {""};
  for (const auto& [path, hold] : repository_.held_paths) {
    for (std::string above = parent_path(path); directories.insert(above).second;)
      above = parent_path(above);
  }
  for (const std::string& directory : directories) {
    const store::Change place = place_of(join_path(directory, ".gitattributes"));
    if (const std::string text = text_in(changes_.host_view(place), place.path); !text.empty())
      repository_.changes->objects().set_attributes(directory, text);
  }
  const auto author = [this] {
    Repository::Words words;
    for (const auto& [key, variable] :
         {std::pair("user.name", "GIT_AUTHOR_NAME"), {"user.email", "GIT_AUTHOR_EMAIL"}}) {
      std::string value = environment_variable(variable);
      if (value.empty()) value = ask_setting(key);
      if (!value.empty()) words.insert(words.end(), {"-c", format("{}={}", key, value)});
    }
    return words;
  };
  return {.source = *repository_.changes,
          .start = start,
          .end = end,
          .target = target,
          .place = changes_.wording().place,
          .author = author,
          .starting_file = std::bind_front(&WorkingTree::starting_file, this)};
}

void WorkingTree::add_conflicts(const RepositoryMerge& merge, const std::string& cure,
                                std::vector<Conflict>& conflicts) const {
  const GitLocation& location = repository_.location;
  for (const auto& [name, reason, is_path, can_be_marked] : merge.conflicts) {
    conflicts.push_back({is_path ? join_path(location.work_tree, name) : location.shown(name),
                         reason, can_be_marked, can_be_marked ? "" : cure});
  }
}

std::string WorkingTree::new_operation(const GitState& start, const GitState& target) const {
  if (std::string mark = target.operation(); !mark.empty() && start[mark].empty()) return mark;
  const store::Change top{.root = repository_.root};
  const std::string now = operation_in(changes_.host_view(top), repository_.place.own);
  return now == operation_in(changes_.base_view(top), repository_.place.own) ? "" : now;
}

}  // namespace stockade::engine

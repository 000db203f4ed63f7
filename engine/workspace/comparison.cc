#include "engine/workspace/comparison.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/os/tree.h"
#include "base/path.h"
#include "engine/workspace/protection.h"
#include "store/files/alike.h"

namespace stockade::engine {
namespace {

using Item = ChangeSet::Item;

class HostComparer {
 public:
  HostComparer(const ChangeSet& changes, const store::Baseline& baseline,
               const ItemFilter& includes)
      : changes_(changes), baseline_(baseline) {
    for (const Item& item : changes.items()) {
      listed_.insert(item.path);
      if (item.is_chosen && includes(item)) chosen_[item.path] = &item;
    }
  }

  Comparison run() {
    for (const Item& item : changes_.items()) {
      try {
        if (const auto chosen = chosen_.find(item.path);
            chosen != chosen_.end() && chosen->second == &item)
          compare(item);
      } catch (const Error& error) {
        if (error.code() != EACCES) throw;
        comparison_.conflicts.push_back({item.path, kUnreadable});
      }
    }
    return std::move(comparison_);
  }

 private:
  // The base has an empty placeholder for such a path.
  static constexpr const char* kUnreadable =
      "you may not read it on the host, so the task never had its content";

  // Why a change cannot simply be written.
  struct Obstacle {
    std::string reason;  // Empty if it can be.
    bool may_merge = false;
  };

  void compare(const Item& item) {
    const store::Change& change = item.change;
    HostEntry host(changes_.host_view(change), change.path);
    if (!host.node && is_behind_new_link(change))
      return comparison_.conflicts.push_back(
          {item.path, "a directory above it is now a link " + changes_.wording().place});
    const bool was_applied = was_applied_before(item);
    if (!known_of(change).replaceable.empty()) comparison_.earlier.insert(&item);
    if (is_already_applied(change, host)) {
      if (was_applied) comparison_.earlier.insert(&item);
      // Either side may have renamed a file that both have deleted.
      if (!change.wanted.exists() && !comparison_.earlier.contains(&item) && !item.other_base &&
          can_merge(item, host))
        return comparison_.overlaps.push_back({{&item, std::nullopt}, ""});
      return comparison_.done.push_back(&item);
    }
    if (was_applied && !item.is_named && !is_as_before_apply(item, host)) {
      comparison_.earlier.insert(&item);
      if (item.group.empty()) comparison_.edited_since.push_back(item.path);
      return comparison_.done.push_back(&item);
    }
    const Obstacle obstacle = obstacle_to(item, host);
    if (obstacle.reason.empty()) {
      comparison_.pending.push_back({&item, host.status()});
    } else if (obstacle.may_merge && Protection::repository_of_data(item.path).empty()) {
      comparison_.overlaps.push_back({{&item, host.status()}, obstacle.reason});
    } else {
      comparison_.conflicts.push_back({item.path, obstacle.reason});
    }
  }

  bool was_applied_before(const Item& item) const {
    const store::Baseline::Entry& known = known_of(item.change);
    return !known.is_conflict &&
           (known.applied == item.change.wanted || item.was_applied_by_checkpoint);
  }

  // Whether the user has backed out of an earlier apply, as `git checkout` does.
  bool is_as_before_apply(const Item& item, HostEntry& host) const {
    const std::optional<store::Content>& before =
        item.was_applied_by_checkpoint ? item.merged_into : known_of(item.change).merged_into;
    return (item.other_base ? is_untouched(item.change, host) : !has_changed(item, host)) ||
           (before && host.has(*before));
  }

  // Git merges files and links from their common base. It cannot follow a change to who may read
  // or write a file from one path to another.
  bool can_merge(const Item& item, const HostEntry& host) const {
    const store::Change& change = item.change;
    if (known_of(change).is_conflict || !Protection::repository_of_data(item.path).empty())
      return false;
    const std::optional<store::Node> base =
        item.other_base ? std::nullopt : changes_.base_view(change).find(change.path);
    const std::optional<store::Node> task = changes_.view(change).find(change.path);
    size_t files = 0;
    std::set<mode_t> rights;
    if (item.other_base && item.other_base->exists()) {
      if (!changes_.bytes_of(*item.other_base)) return false;
      if (item.other_base->type == store::Content::Type::kFile) {
        ++files;
        rights.insert(item.other_base->mode & 0666);
      }
    }
    for (const std::optional<store::Node>* node : {&base, &host.node, &task}) {
      if (!*node || (*node)->is_link()) continue;
      if (!(*node)->is_file() || (*node)->status.st_size > kLargestMergedFile) return false;
      ++files;
      rights.insert((*node)->status.st_mode & 0666);
    }
    return files == 3 || rights.size() <= 1;
  }

  // Whether the host has a link where both the task and the base have a directory above the path.
  bool is_behind_new_link(const store::Change& change) const {
    const store::View& host = changes_.host_view(change);
    std::string above = parent_path(change.path);
    std::optional<store::Node> nearest;
    while (!(nearest = host.find(above))) above = parent_path(above);
    const auto has_directory = [&](const store::View& view) {
      const std::optional<store::Node> node = view.find(above);
      return node && node->is_directory();
    };
    return nearest->is_link() && has_directory(changes_.view(change)) &&
           has_directory(changes_.base_view(change));
  }

  const store::Baseline::Entry& known_of(const store::Change& change) const {
    static const store::Baseline::Entry nothing;
    const store::Baseline::Entry* known = baseline_.find(changes_.host_path_of(change));
    return known ? *known : nothing;
  }

  // Whether the host's file is still the one that the task started from.
  bool is_untouched(const store::Change& change, const HostEntry& host) const {
    const store::View& base = changes_.base_view(change);
    return store::are_alike(host.node, base.find(change.path),
                            std::bind_front(&store::View::open_file, &host.view),
                            std::bind_front(&store::View::open_file, &base));
  }

  // Whether an apply that was cut short may have left the host's file.
  bool is_replaceable(const store::Change& change, HostEntry& host) const {
    return std::ranges::any_of(known_of(change).replaceable,
                               [&](const store::Content& content) { return host.has(content); });
  }

  bool is_already_applied(const store::Change& change, HostEntry& host) const {
    // If both made a directory, the host's mode stays.
    if (host.is_directory() && change.wanted.is_directory() && !change.found.is_directory() &&
        !is_replaceable(change, host))
      return true;
    if (host.node && host.node->is_file()) {
      if (change.wanted.type != store::Content::Type::kFile ||
          change.size != static_cast<uint64_t>(host.node->status.st_size))
        return false;
      const store::View& task = changes_.view(change);
      const std::optional<store::Node> ours = task.find(change.path);
      if (ours && ours->is_file() &&
          !have_same_bytes(host.view.open_file(*host.node).get(), task.open_file(*ours).get()))
        return false;
    }
    return host.has(change.wanted);
  }

  bool has_changed(const Item& item, HostEntry& host) const {
    const store::Change& change = item.change;
    return known_of(change).is_conflict ||
           (!(item.other_base ? host.has(*item.other_base) : is_untouched(change, host)) &&
            !is_replaceable(change, host));
  }

  // Throws if the host's file cannot be read.
  Obstacle obstacle_to(const Item& item, HostEntry& host) const {
    const store::Change& change = item.change;
    const auto& [place, since, labels] = changes_.wording();
    if (host.node && host.node->is_file()) host.view.open_file(*host.node);
    const std::optional<store::Node> parent = host.view.find(parent_path(change.path));
    const bool has_parent = parent && parent->is_directory();
    if (has_parent && !changes_.may_write_in(*parent)) return {"its directory is not writable"};
    if (has_changed(item, host)) {
      return {format("{} {} {}", host.node ? "changed" : "deleted", place, since),
              can_merge(item, host)};
    }
    if (host.is_directory() && change.wanted.exists() && !change.wanted.is_directory() &&
        !will_be_empty(item, host.view, *host.node))
      return {"is a directory that holds what is not being removed"};
    if (host.is_directory() && !change.wanted.exists() &&
        has_gained_files(item, host.view, *host.node))
      return {format("has gained files {} {}", place, since), true};
    if (has_parent || chosen_.contains(parent_path(item.path))) return {};
    return {"its directory is gone " + place,
            change.wanted.is_directory() || can_merge(item, host)};
  }

  bool has_gained_files(const Item& item, const store::View& host,
                        const store::Node& directory) const {
    const HiddenPaths& hidden = changes_.definition().roots.at(item.change.root).hidden;
    return std::ranges::any_of(host.names(directory), [&](const std::string& name) {
      const std::string path = join_path(item.change.path, name);
      return !listed_.contains(join_path(item.path, name)) && hidden_within(hidden, path).empty() &&
             !is_hidden(hidden, path);
    });
  }

  bool will_be_empty(const Item& item, const store::View& host,
                     const store::Node& directory) const {
    return std::ranges::all_of(host.names(directory), [&](const std::string& name) {
      const auto inner = chosen_.find(join_path(item.path, name));
      const std::optional<store::Node> child = host.child(directory, name);
      return inner != chosen_.end() &&
             (!child || !child->is_directory() || will_be_empty(*inner->second, host, *child));
    });
  }

  const ChangeSet& changes_;
  const store::Baseline& baseline_;

  std::map<std::string, const Item*> chosen_;
  std::set<std::string> listed_;
  Comparison comparison_;
};

}  // namespace

std::optional<struct stat> HostEntry::status() const {
  return node ? std::optional(node->status) : std::nullopt;
}

bool HostEntry::has(const store::Content& content) {
  if (!node) return !content.exists();
  if (store::Content::type_of(node->status.st_mode) != content.type ||
      (!node->is_link() && (node->status.st_mode & 0777) != content.mode))
    return false;
  if (!content_) content_ = store::Content::of(view, node);
  return content_ == content;
}

bool Comparison::Overlap::is_of_directory() const {
  return item->change.wanted.is_directory() || item->change.found.is_directory();
}

Comparison compare_with_host(const ChangeSet& changes, const store::Baseline& baseline,
                             const ItemFilter& includes) {
  changes.unlock_own_files();
  return HostComparer(changes, baseline, includes).run();
}

}  // namespace stockade::engine

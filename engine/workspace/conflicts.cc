#include "engine/workspace/conflicts.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/alike.h"
#include "store/files/baseline.h"
#include "store/files/git_head.h"

namespace stockade::engine {
namespace {

using Item = Review::Item;

// What the host has at one path. It is hashed only if need be, and only once.
class HostEntry {
 public:
  HostEntry(const store::View& host, const std::string& path) : view(host), node(host.find(path)) {}

  bool is_directory() const { return node && node->is_directory(); }
  bool has(const store::Content& content) {
    if (!node) return !content.exists();
    if (store::Content::type_of(node->status.st_mode) != content.type ||
        (!node->is_link() && (node->status.st_mode & 0777) != content.mode))
      return false;
    if (!content_) content_ = store::Content::of(view, node);
    return content_ == content;
  }

  const store::View& view;
  const std::optional<store::Node> node;

 private:
  std::optional<store::Content> content_;
};

class ConflictFinder {
 public:
  explicit ConflictFinder(const Review& review)
      : review_(review),
        caller_(review.definition().caller),
        baseline_(review.layers(), *review.context().broker) {
    for (const Item& item : review.items()) {
      listed_.insert(item.path);
      if (item.is_chosen) chosen_[item.path] = &item;
    }
  }

  Comparison run() {
    for (const Item& item : review_.items()) {
      try {
        if (item.is_chosen) compare(item);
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

  void compare(const Item& item) {
    HostEntry host(review_.host_view(item.change), item.change.path);
    const bool is_behind_link = !host.node && is_behind_new_link(item.change);
    if (!is_behind_link && is_already_applied(item.change, host))
      return comparison_.done.push_back(&item);
    const std::string reason = is_behind_link ? "a directory above it is now a link on the host"
                                              : conflict_reason(item, host);
    if (reason.empty()) {
      comparison_.pending.push_back(
          {&item, host.node ? std::optional(host.node->status) : std::nullopt});
    } else if (!is_only_index_refresh(item)) {
      comparison_.conflicts.push_back({item.path, reason});
    }
  }

  // Whether the host has a link where both the task and the base have a directory above the path.
  bool is_behind_new_link(const store::Change& change) const {
    const store::View& host = review_.host_view(change);
    std::string above = parent_path(change.path);
    std::optional<store::Node> nearest;
    while (!(nearest = host.find(above))) above = parent_path(above);
    const auto has_directory = [&](const store::View& view) {
      const std::optional<store::Node> node = view.find(above);
      return node && node->is_directory();
    };
    return nearest->is_link() && has_directory(review_.view(change)) &&
           has_directory(review_.base_view(change));
  }

  const store::Baseline::Entry& known_of(const store::Change& change) const {
    static const store::Baseline::Entry nothing;
    const store::Baseline::Entry* known = baseline_.find(review_.host_path_of(change));
    return known ? *known : nothing;
  }

  // Whether the host's file is still the one that the task started from.
  bool is_untouched(const store::Change& change, const HostEntry& host) const {
    const store::View& base = review_.base_view(change);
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
      const store::View& task = review_.view(change);
      const std::optional<store::Node> ours = task.find(change.path);
      if (ours && ours->is_file() &&
          !have_same_bytes(host.view.open_file(*host.node).get(), task.open_file(*ours).get()))
        return false;
    }
    return host.has(change.wanted);
  }

  // Returns why the change cannot be written, or "" if it can. Throws if the host's file cannot be
  // read.
  std::string conflict_reason(const Item& item, HostEntry& host) const {
    const store::Change& change = item.change;
    if (host.node && host.node->is_file()) host.view.open_file(*host.node);
    if ((known_of(change).is_conflict ||
         (!is_untouched(change, host) && !is_replaceable(change, host) &&
          !(item.replaces && host.has(*item.replaces)))) &&
        !is_index_without_work(item))
      return host.node ? "changed on the host since the task began"
                       : "deleted on the host since the task began";
    if (host.is_directory() && change.wanted.exists() && !change.wanted.is_directory() &&
        !will_be_empty(item, host.view, *host.node)) {
      return "is a directory that holds what is not being removed";
    }
    if (host.is_directory() && !change.wanted.exists() &&
        has_gained_files(item, host.view, *host.node)) {
      return "has gained files on the host since the task began";
    }
    const std::optional<store::Node> parent = host.view.find(parent_path(change.path));
    if (!parent || !parent->is_directory()) {
      return chosen_.contains(parent_path(item.path)) ? "" : "its directory is gone from the host";
    }
    const AsCaller as_caller(caller_);
    return faccessat(parent->fd(), "", W_OK, AT_EACCESS | AT_EMPTY_PATH) == 0
               ? ""
               : "its directory is not writable";
  }

  bool has_gained_files(const Item& item, const store::View& host,
                        const store::Node& directory) const {
    const HiddenPaths& hidden = review_.definition().roots.at(item.change.root).hidden;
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

  // Whether the item is git's index, and the host's index has nothing staged under a HEAD that has
  // not moved. Replacing that index loses nothing.
  bool is_index_without_work(const Item& item) const {
    const store::Definition& definition = review_.definition();
    const std::string index = review_.host_path_of(item.change);
    if (base_name(index) != "index" || item.group.empty() || definition.has_image_folder())
      return false;
    const std::string own = store::find_git_directories(definition.workspace_source).own;
    const auto has_moved = [&](const char* name) {
      const store::Change file{.root = item.change.root,
                               .path = join_path(parent_path(item.change.path), name)};
      return known_of(file).is_conflict ||
             !is_untouched(file, HostEntry(review_.host_view(file), file.path));
    };
    return parent_path(index) == own && !has_moved("HEAD") && !has_moved("logs/HEAD") &&
           review_.git()
                   .ask(definition.workspace_source,
                        {"diff-index", "--cached", "--quiet", "--no-ext-diff", "HEAD"})
                   .code == 0;
  }

  // `git status` rewrites the index, in the task and on the host. If the task changed nothing else
  // in the repository, the change is skipped and is no conflict.
  bool is_only_index_refresh(const Item& item) const {
    return base_name(item.path) == "index" && !item.group.empty() &&
           std::ranges::count(review_.items(), item.group, &Item::group) == 1;
  }

  const Review& review_;
  const Caller& caller_;
  store::Baseline baseline_;

  std::map<std::string, const Item*> chosen_;
  std::set<std::string> listed_;
  Comparison comparison_;
};

}  // namespace

Error conflict_error(const std::vector<Conflict>& conflicts) {
  constexpr size_t kLongest = 16 << 10;
  std::string cause;
  for (const Conflict& conflict : conflicts) {
    if (cause.size() < kLongest) cause += printable(conflict.text()) + "; ";
  }
  return {ErrorKind::kConflict, cause + "nothing was written", std::string(kConflictCure)};
}

std::vector<Conflict> lasting_conflicts(const Review& review) {
  const store::Baseline baseline(review.layers(), *review.context().broker);
  std::vector<Conflict> conflicts;
  for (const Item& item : review.items()) {
    const store::Baseline::Entry* known = baseline.find(review.host_path_of(item.change));
    if (item.is_chosen && item.group.empty() && known && known->is_conflict)
      conflicts.push_back({item.path, "changed on the host before the task was migrated"});
  }
  return conflicts;
}

Comparison compare_with_host(const Review& review) {
  return ConflictFinder(review).run();
}

}  // namespace stockade::engine

#include "engine/workspace/conflicts.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/baseline.h"
#include "store/files/git_head.h"

namespace stockade::engine {
namespace {

using Item = Review::Item;

class ConflictFinder {
 public:
  ConflictFinder(const Review& review, Purpose purpose)
      : review_(review),
        purpose_(purpose),
        caller_(review.definition().caller),
        baseline_(review.layers(), *review.context().broker) {
    for (const Item& item : review.items()) {
      listed_.insert(item.path);
      if (item.is_chosen) chosen_[item.path] = &item;
    }
  }

  Comparison run() {
    for (const Item& item : review_.items()) {
      if (!item.is_chosen) continue;
      const store::View& host = review_.host_view(item.change);
      const std::optional<store::Node> present = host.find(item.change.path);
      if (is_already_applied(item.change, host, present)) continue;
      const std::string reason = conflict_reason(item, host, present);
      if (reason.empty()) {
        comparison_.pending.push_back(
            {&item, present ? std::optional(present->status) : std::nullopt});
      } else if (!is_only_index_refresh(item)) {
        comparison_.conflicts.push_back({item.path, reason});
      }
    }
    return std::move(comparison_);
  }

 private:
  // Whether the host's file is still the one that the task started from.
  bool is_untouched(const store::Change& change, const std::optional<store::Node>& present) const {
    const store::View& host = review_.host_view(change);
    const store::Baseline::Entry* known = baseline_.find(review_.host_path_of(change));
    if (known && known->is_conflict) return false;
    if (known && known->applied && known->applied != change.wanted &&
        known->applied == store::Content::of(host, present))
      return true;
    const store::View& base = review_.base_view(change);
    return store::Content::of(host, present) == store::Content::of(base, base.find(change.path));
  }

  // An apply that was cut short or undone has changed the file's times. The baseline lists the
  // contents that such an apply may have left.
  bool is_replaceable(const store::Change& change, const store::View& host,
                      const std::optional<store::Node>& present) const {
    const store::Baseline::Entry* known = baseline_.find(review_.host_path_of(change));
    return known && !known->replaceable.empty() &&
           std::ranges::count(known->replaceable, store::Content::of(host, present)) > 0;
  }

  bool is_already_applied(const store::Change& change, const store::View& host,
                          const std::optional<store::Node>& present) const {
    if (is_untouched(change, present)) return false;
    if (present && present->is_directory() && change.wanted.is_directory() &&
        !change.found.is_directory() && !is_replaceable(change, host, present))
      return true;
    return store::Content::of(host, present) == change.wanted;
  }

  // Returns why the change cannot be written, or "" if it can.
  std::string conflict_reason(const Item& item, const store::View& host,
                              const std::optional<store::Node>& present) const {
    const store::Change& change = item.change;
    if (!is_untouched(change, present) && !is_replaceable(change, host, present) &&
        !is_index_without_work(item))
      return present ? "changed on the host since the task began"
                     : "deleted on the host since the task began";
    if (present && present->is_directory() && change.wanted.exists() &&
        !change.wanted.is_directory() && !will_be_empty(item, host, *present)) {
      return "is a directory that holds what is not being removed";
    }
    if (present && present->is_directory() && !change.wanted.exists() &&
        has_gained_files(item, host, *present)) {
      return "has gained files on the host since the task began";
    }
    const std::optional<store::Node> parent = host.find(parent_path(change.path));
    if (!parent || !parent->is_directory()) {
      return chosen_.contains(parent_path(item.path)) ? "" : "its directory is gone from the host";
    }
    if (purpose_ == Purpose::kPatch) return {};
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
      return !is_untouched(file, review_.host_view(file).find(file.path));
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
  Purpose purpose_;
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

Comparison compare_with_host(const Review& review, Purpose purpose) {
  return ConflictFinder(review, purpose).run();
}

}  // namespace stockade::engine

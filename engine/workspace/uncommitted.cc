#include "engine/workspace/uncommitted.h"

#include <algorithm>

#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/comparison.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

// Git may store a pointer in place of a file, or change its line endings.
bool is_stored_as(const Review& review, const Review::Item& item, std::string blob) {
  const std::string& digest = item.change.wanted.digest;
  if (sha256_hex(blob) == digest || blob.find("\noid sha256:" + digest) != std::string::npos)
    return true;
  if (item.change.wanted.type != store::Content::Type::kFile ||
      std::cmp_greater(item.change.size, kLargestMergedFile))
    return false;
  std::string bytes = read_all(review.view(item.change).open_file(review.content_of(item)).get(),
                               kLargestMergedFile);
  std::erase(bytes, '\r');
  std::erase(blob, '\r');
  return bytes == blob;
}

// Each entry is "MODE blob ID", a tab and the path.
std::map<std::string, std::string> blobs_in(const Repository& repository,
                                            const std::string& commit) {
  std::map<std::string, std::string> blobs;
  const std::string listing =
      commit.empty() ? ""
                     : repository.run("list a commit's files", {"ls-tree", "-r", "-z", commit});
  for (const std::string_view entry : split(listing, '\0')) {
    const size_t tab = entry.find('\t');
    const std::vector<std::string_view> words = split(entry.substr(0, tab), ' ');
    if (words.at(1) == "blob") blobs.emplace(entry.substr(tab + 1), words.at(2));
  }
  return blobs;
}

// Takes the items that the repository's commit has out of `items`.
void remove_committed(const Review& review, const ChangedRepository& repository,
                      std::vector<const Review::Item*>& items) {
  const RepositoryChanges& changes = *repository.changes;
  const std::string& tree = repository.location.work_tree;
  const auto committed = blobs_in(changes.objects(), changes.source()[GitState::kCheckedOut]);
  const auto path_of = [&](const Review::Item* item) {
    return relative_to(item->path, tree).value_or("");
  };
  std::set<std::string> ids;
  for (const Review::Item* item : items) {
    if (const auto blob = committed.find(path_of(item)); blob != committed.end())
      ids.insert(blob->second);
  }
  const std::map<std::string, std::string> blobs = changes.objects().read_blobs(ids);
  std::erase_if(items, [&](const Review::Item* item) {
    const auto blob = committed.find(path_of(item));
    if (blob != committed.end()) return is_stored_as(review, *item, blobs.at(blob->second));
    return item->change.wanted.digest.empty() && item->change.in_index != store::InIndex::kNo &&
           relative_to(item->path, tree);
  });
}

}  // namespace

std::vector<Conflict> find_uncommitted(const Review& review, const std::set<std::string>& trees) {
  const auto is_left = [&](const std::string& path) {
    return std::ranges::any_of(
        trees, [&](const std::string& tree) { return relative_to(path, tree).has_value(); });
  };
  std::vector<const Review::Item*> items;
  for (const Review::Item& item : review.items()) {
    const store::Change& change = item.change;
    const bool is_only_directory =
        change.wanted.digest.empty() && (change.found.is_directory() || !change.found.exists());
    if (item.is_chosen && !is_only_directory && is_left(item.path) &&
        Protection::repository_of_data(item.path).empty())
      items.push_back(&item);
  }
  for (const ChangedRepository& repository : review.repositories().all()) {
    if (repository.changes && !items.empty() && is_left(repository.location.work_tree))
      remove_committed(review, repository, items);
  }
  std::vector<Conflict> conflicts;
  conflicts.reserve(items.size());
  for (const Review::Item* item : items) {
    conflicts.push_back(
        {item->path, "is not committed, and the host is on another branch", false,
         "check out the task's branch and apply again, or name these paths to write them here"});
  }
  return conflicts;
}

}  // namespace stockade::engine

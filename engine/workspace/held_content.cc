#include "engine/workspace/held_content.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

constexpr std::string_view kToolDirectories =
    "__pycache__ node_modules site-packages .venv venv .tox .nox .pytest_cache .mypy_cache "
    ".ruff_cache .hypothesis .gradle .next .nuxt .turbo .parcel-cache .terraform CMakeFiles "
    ".fingerprint incremental deps target";
constexpr std::string_view kToolExtensions =
    "pyc pyo o obj a so lo la d gcda gcno class jar war whl egg rlib rmeta beam elc hi map "
    "tsbuildinfo coverage eslintcache DS_Store";

// How compressed, packed and encrypted files begin. A tar file has its mark further in.
constexpr auto kArchiveMarks = std::to_array<std::string_view>(
    {"\x1f\x8b", "\x1f\x9d", "BZh",
     "\xfd"
     "7zXZ",
     "\x28\xb5\x2f\xfd", "\x04\x22\x4d\x18", "LZIP", "PK\x03\x04", "7z\xbc\xaf", "Rar!", "0707",
     "Salted__", "age-encryption", "-----BEGIN PGP MESSAGE"});

std::string_view stem_of(std::string_view name) {
  return name.substr(0, name.find('.', 1));
}

bool is_made_by_a_tool(const std::string& path) {
  const std::vector<std::string_view> names = split(path, '/');
  const size_t dot = names.back().rfind('.');
  return (dot != std::string_view::npos &&
          is_among(names.back().substr(dot + 1), kToolExtensions)) ||
         std::ranges::any_of(names, [](std::string_view name) {
           return is_among(name, kToolDirectories) || name.ends_with(".egg-info");
         });
}

// The files that are held back, indexed by each sign that one may have another's content.
class HeldFiles {
 public:
  explicit HeldFiles(const Review& review) : review_(review) {
    for (const Review::Item& item : review.items()) {
      if (item.hold == Hold::kNone) continue;
      if (item.change.wanted.is_directory() && item.hold < Hold::kHidden) continue;
      if (item.change.wanted.exists()) add(item);
    }
  }

  bool empty() const { return by_digest_.empty() && archive_.empty(); }
  bool has_other_files() const { return !largest_.empty(); }

  // Returns a held path that shows a sign of having a deleted file's content, or "".
  std::string with_sign_of(const std::string& path, const std::string& digest,
                           bool is_empty) const {
    const std::string name = base_name(path);
    if (is_empty) return {};
    if (const auto same = by_digest_.find(digest); same != by_digest_.end()) return same->second;
    if (const auto same = by_name_.find(name); same != by_name_.end()) return same->second;
    for (const char* separator : {".", "-", "_", "~"}) {
      const auto longer = by_name_.lower_bound(name + separator);
      if (longer != by_name_.end() && longer->first.starts_with(name + separator))
        return longer->second;
    }
    for (std::string above = path; !above.empty(); above = parent_path(above)) {
      const auto beside = by_stem_.find(join_path(parent_path(above), stem_of(base_name(above))));
      if (beside != by_stem_.end()) return beside->second;
    }
    return renamed_.empty() ? archive_ : renamed_;
  }

  // Returns a held path that could have `size` bytes of content in a form that shows no sign, or
  // "".
  std::string large_enough_for(uint64_t size) const {
    if (!binary_.empty()) return binary_;
    return largest_size_ >= size / 2 ? largest_ : "";
  }

  // A renamed file with a deleted file's digest accounts for that deletion alone. Any other renamed
  // file was edited too, and could have come from any deleted file.
  void match_renames(const std::set<std::string>& deleted_digests) {
    for (const auto& [digest, path] : renames_) {
      if (!deleted_digests.contains(digest)) renamed_ = path;
    }
  }

 private:
  void add(const Review::Item& item) {
    const store::View& view = review_.view(item.change);
    const std::optional<store::Node> node = view.find(item.change.path);
    // The path's content is unknown, so it is treated as an archive.
    if (item.hold == Hold::kOversized || (node && node->is_directory())) {
      archive_ = item.path;
      return;
    }
    if (!node) return;
    const std::string digest =
        item.change.is_hidden ? store::Content::of(view, node).digest : item.change.wanted.digest;
    const bool is_renamed =
        !item.change.found.exists() && (!node->is_own || view.was_copied_up(*node));
    const bool is_tool_output = is_made_by_a_tool(item.path) && !is_renamed;
    by_digest_.try_emplace(digest, item.path);
    if (!node->is_file() || node->status.st_size == 0) return;
    if (is_renamed) renames_.try_emplace(digest, item.path);
    if (is_tool_output || !Protection::repository_of_data(item.path).empty()) return;

    const std::string name = base_name(item.path);
    by_name_.try_emplace(name, item.path);
    by_stem_.try_emplace(join_path(parent_path(item.path), stem_of(name)), item.path);
    constexpr size_t kTarMarkAt = 257;
    std::string start(512, '\0');
    start.resize(
        check(read(view.open_file(*node).get(), start.data(), start.size()), "read {}", item.path));
    if (start.starts_with("\177ELF")) return;
    if (std::cmp_greater(node->status.st_size, largest_size_)) {
      largest_size_ = node->status.st_size;
      largest_ = item.path;
    }
    if (start.find('\0') != std::string::npos) binary_ = item.path;
    if (start.find("ustar", kTarMarkAt) == kTarMarkAt ||
        std::ranges::any_of(kArchiveMarks,
                            [&](std::string_view mark) { return start.starts_with(mark); }))
      archive_ = item.path;
  }

  const Review& review_;
  std::map<std::string, std::string> by_digest_;
  std::map<std::string, std::string> by_name_;
  std::map<std::string, std::string> by_stem_;  // By directory and stem.
  std::map<std::string, std::string> renames_;  // By digest.
  std::string renamed_;                         // A file that was renamed and edited.
  std::string archive_;
  std::string binary_;
  std::string largest_;
  uint64_t largest_size_ = 0;
};

struct BaseFile {
  size_t index;
  std::string path;
  std::string digest;
  uint64_t size;
  bool is_stored_by_git;
};

// Returns the base's files and links at the chosen changes that pass `test`.
std::vector<BaseFile> base_files_at(const Review& review, bool (*test)(const store::Change&)) {
  std::vector<BaseFile> files;
  for (size_t index = 0; index < review.items().size(); ++index) {
    const Review::Item& item = review.items()[index];
    const store::Change& change = item.change;
    if (!item.is_chosen || !test(change) || !Protection::repository_of_data(item.path).empty())
      continue;
    const store::View& base = review.base_view(change);
    const std::optional<store::Node> node = base.find(change.path);
    if (!node || !(node->is_file() || node->is_link())) continue;
    files.push_back({index, item.path, store::Content::of(base, node).digest,
                     static_cast<uint64_t>(node->status.st_size),
                     change.in_index == store::InIndex::kWithContent});
  }
  return files;
}

}  // namespace

std::map<size_t, std::string> find_deletions_of_held_content(const Review& review) {
  const auto is_deletion = [](const Review::Item& item) {
    return item.is_chosen && item.change.discards_content();
  };
  if (review.definition().has_image_folder() || std::ranges::none_of(review.items(), is_deletion))
    return {};
  HeldFiles held(review);
  if (held.empty()) return {};

  std::vector<BaseFile> deletions =
      base_files_at(review, [](const store::Change& change) { return change.discards_content(); });
  std::set<std::string> deleted;
  for (const BaseFile& deletion : deletions) deleted.insert(deletion.digest);
  held.match_renames(deleted);
  std::set<std::string> written;
  for (const Review::Item& item : review.items()) {
    if (item.is_chosen && !item.change.wanted.digest.empty())
      written.insert(item.change.wanted.digest);
  }
  std::map<size_t, std::string> found;
  std::erase_if(deletions, [&](const BaseFile& deletion) {
    const Review::Item& item = review.items()[deletion.index];
    if (item.is_named || written.contains(deletion.digest)) return true;
    const std::string holder =
        held.with_sign_of(deletion.path, deletion.digest, deletion.size == 0);
    if (!holder.empty()) found[deletion.index] = holder;
    return !holder.empty() || deletion.size == 0 ||
           item.change.found.type != store::Content::Type::kFile;
  });
  if (deletions.empty() || !held.has_other_files()) return found;
  for (const BaseFile& deletion : deletions) {
    const std::string holder = held.large_enough_for(deletion.size);
    if (!holder.empty() && !deletion.is_stored_by_git) found[deletion.index] = holder;
  }
  return found;
}

std::set<size_t> find_ignored_backups(const Review& review) {
  std::map<std::string, size_t> ignored;  // By digest.
  for (size_t index = 0; index < review.items().size(); ++index) {
    const Review::Item& item = review.items()[index];
    if (item.hold == Hold::kIgnored && !item.change.found.exists() && item.change.size > 0 &&
        item.change.wanted.type == store::Content::Type::kFile && !item.is_protected &&
        !is_made_by_a_tool(item.path))
      ignored.try_emplace(item.change.wanted.digest, index);
  }
  if (ignored.empty() || review.definition().has_image_folder()) return {};
  std::vector<BaseFile> replaced = base_files_at(review, [](const store::Change& change) {
    return change.found.type == store::Content::Type::kFile && !change.discards_content() &&
           change.in_index != store::InIndex::kWithContent;
  });
  std::erase_if(replaced, [&](const BaseFile& file) {
    return !ignored.contains(file.digest) ||
           review.items()[file.index].change.wanted.digest == file.digest;
  });
  std::set<size_t> backups;
  for (const BaseFile& file : replaced) backups.insert(ignored.at(file.digest));
  return backups;
}

}  // namespace stockade::engine

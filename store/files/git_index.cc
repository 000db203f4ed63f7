#include "store/files/git_index.h"

#include <endian.h>

#include <array>
#include <bit>
#include <climits>
#include <cstring>

#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/sha1.h"

namespace stockade::store {
namespace {

constexpr size_t kIndexHeaderSize = 12;
constexpr size_t kSha1Size = 20;
constexpr size_t kSha256Size = 32;
constexpr uint32_t kAssumeUnchanged = 0x8000;
constexpr uint32_t kHasMoreFlags = 0x4000;
constexpr uint32_t kNameLengthMask = 0x0fff;
constexpr uint32_t kSkipWorktree = 0x4000;  // Among the further flags.

using StatusWords = std::array<uint32_t, sizeof(GitIndex::Status) / sizeof(uint32_t)>;

// Takes a big-endian number from the start of `rest`. Missing bytes count for nothing.
uint32_t take_index_number(std::string_view& rest, size_t size) {
  uint32_t number = 0;
  for (; size > 0 && !rest.empty(); --size, rest.remove_prefix(1))
    number = number << 8 | static_cast<unsigned char>(rest[0]);
  return number;
}

// Version 4 begins a path with the count of bytes to drop from the end of the one before.
size_t take_dropped_count(std::string_view& rest) {
  uint32_t byte = take_index_number(rest, 1);
  size_t count = byte & 0x7f;
  while ((byte & 0x80) != 0 && count <= PATH_MAX) {
    byte = take_index_number(rest, 1);
    count = (count + 1) << 7 | (byte & 0x7f);
  }
  return count;
}

// Returns up to `most` of the set bits of a bitmap in the EWAH form. A word of that form gives a
// run of equal words, and the count of plain words that follow it.
std::vector<size_t> take_bitmap(std::string_view& rest, size_t most) {
  std::vector<size_t> bits;
  take_index_number(rest, 4);
  size_t position = 0;
  uint64_t plain = 0;
  for (uint32_t words = take_index_number(rest, 4); words > 0 && !rest.empty(); --words) {
    uint64_t word = uint64_t{take_index_number(rest, 4)} << 32;
    word |= take_index_number(rest, 4);
    const size_t length = plain > 0 ? 64 : 64 * (word >> 1 & UINT32_MAX);
    for (size_t bit = 0; bit < length && bits.size() < most && (plain > 0 || (word & 1) != 0);
         ++bit) {
      if (plain == 0 || (word >> bit & 1) != 0) bits.push_back(position + bit);
    }
    position += length;
    plain = plain > 0 ? plain - 1 : word >> 33;
  }
  take_index_number(rest, 4);
  return bits;
}

}  // namespace

// Only the repository's settings name the hash. With the wrong size, no path has its stated length.
std::optional<GitIndex> GitIndex::parse(std::string bytes) {
  GitIndex index;
  index.bytes_ = std::move(bytes);
  for (const size_t id_size : {kSha1Size, kSha256Size}) {
    index.id_size_ = id_size;
    index.offsets_.clear();
    if (index.read_entries([&](size_t offset, auto&&...) { index.offsets_.push_back(offset); }))
      return index;
  }
  return std::nullopt;
}

std::optional<std::string_view> GitIndex::read_entries(const Visit& visit) const {
  if (!bytes_.starts_with("DIRC") || bytes_.size() < kIndexHeaderSize + id_size_)
    return std::nullopt;
  const size_t end = bytes_.size() - id_size_;
  std::string_view rest = std::string_view(bytes_).substr(4, end - 4);
  const uint32_t version = take_index_number(rest, 4);
  if (version < 2 || version > 4) return std::nullopt;
  std::string path;
  for (uint32_t count = take_index_number(rest, 4); count > 0; --count) {
    const size_t offset = end - rest.size();
    if (rest.size() < sizeof(Status) + id_size_) return std::nullopt;
    rest.remove_prefix(sizeof(Status) + id_size_);
    const uint32_t flags = take_index_number(rest, 2);
    const uint32_t more = (flags & kHasMoreFlags) != 0 ? take_index_number(rest, 2) : 0;
    const size_t dropped = version == 4 ? take_dropped_count(rest) : path.size();
    const size_t length = rest.find('\0');
    if (dropped > path.size() || length == std::string_view::npos) return std::nullopt;
    path.resize(path.size() - dropped);
    path += rest.substr(0, length);
    if (path.size() > PATH_MAX ||
        (flags & kNameLengthMask) != std::min<size_t>(path.size(), kNameLengthMask))
      return std::nullopt;
    const size_t padding = version == 4 ? 1 : 8 - (end - rest.size() + length - offset) % 8;
    if (length + padding > rest.size()) return std::nullopt;
    rest.remove_prefix(length + padding);
    visit(offset, path, (flags & kAssumeUnchanged) == 0 && (more & kSkipWorktree) == 0);
  }
  return rest;
}

GitIndex::Status GitIndex::status(size_t entry) const {
  StatusWords words;
  std::memcpy(words.data(), &bytes_[offsets_.at(entry)], sizeof words);
  for (uint32_t& word : words) word = be32toh(word);
  return std::bit_cast<Status>(words);
}

void GitIndex::set_status(size_t entry, const Status& status) {
  auto words = std::bit_cast<StatusWords>(status);
  for (uint32_t& word : words) word = htobe32(word);
  std::memcpy(&bytes_[offsets_.at(entry)], words.data(), sizeof words);
}

std::string_view GitIndex::object_id(size_t entry) const {
  return std::string_view(bytes_).substr(offsets_.at(entry) + sizeof(Status), id_size_);
}

void GitIndex::for_each(
    const std::function<void(size_t entry, const std::string& path)>& visit) const {
  size_t entry = 0;
  read_entries([&](size_t, const std::string& path, bool) { visit(entry++, path); });
}

void GitIndex::for_each_watched(const std::function<void(const std::string& path)>& visit) const {
  read_entries([&](size_t, const std::string& path, bool is_watched) {
    if (is_watched) visit(path);
  });
}

// The extension "link" has the second file's checksum, and bitmaps of its deleted and replaced
// entries.
std::optional<GitIndex::Split> GitIndex::split() const {
  for (std::string_view rest = read_entries([](auto&&...) {}).value();
       rest.size() > 8 + id_size_;) {
    const bool is_link = rest.starts_with("link");
    rest.remove_prefix(4);
    const size_t length = take_index_number(rest, 4);
    if (!is_link) {
      rest.remove_prefix(std::min(length, rest.size()));
      continue;
    }
    std::string file = "sharedindex." + hex(rest.substr(0, id_size_));
    rest = rest.substr(0, std::max(length, id_size_)).substr(id_size_);
    take_bitmap(rest, 0);
    return Split{std::move(file), take_bitmap(rest, size())};
  }
  return std::nullopt;
}

bool GitIndex::assume_unchanged(size_t entry) {
  constexpr auto kMark = static_cast<char>(kAssumeUnchanged >> 8);
  char& flags = bytes_[offsets_.at(entry) + sizeof(Status) + id_size_];
  return (std::exchange(flags, static_cast<char>(flags | kMark)) & kMark) == 0;
}

const std::string& GitIndex::finish() {
  const std::string_view body = std::string_view(bytes_).substr(0, bytes_.size() - id_size_);
  return bytes_.replace(body.size(), id_size_,
                        id_size_ == kSha1Size ? sha1(body) : from_hex(sha256_hex(body)).value());
}

std::set<std::string> tracked_among(const HostTree& tree, const std::string& directory,
                                    const std::set<std::string>& paths) {
  constexpr std::string_view kLead = "gitdir: ";
  std::string top = directory;
  while (top != "/" && !tree.status(join_path(top, ".git"))) top = parent_path(top);
  std::string git = join_path(top, ".git");
  // Like git, this trusts no repository that another user has put above the directory.
  const std::optional<struct stat> found = tree.status(git);
  const std::optional<struct stat> own = tree.status(directory);
  if (!found || !own || found->st_uid != own->st_uid) return {};
  if (const std::string pointer = tree.read(git, PATH_MAX); pointer.starts_with(kLead))
    git = join_path(top, trim(std::string_view(pointer).substr(kLead.size())));
  git = tree.real_path(git);
  std::set<std::string> tracked;
  for (const HostTree::Name& file : tree.list(git).value_or(std::vector<HostTree::Name>())) {
    if (file.name != "index" && !file.name.starts_with("sharedindex.")) continue;
    const auto index = GitIndex::parse(tree.read(join_path(git, file.name), GitIndex::kLargest));
    if (!index) continue;
    index->for_each_watched([&](const std::string& path) {
      if (std::string whole = join_path(top, path); paths.contains(whole))
        tracked.insert(std::move(whole));
    });
  }
  return tracked;
}

}  // namespace stockade::store

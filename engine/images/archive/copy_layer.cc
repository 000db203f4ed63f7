#include "engine/images/archive/copy_layer.h"

#include <algorithm>
#include <ctime>
#include <span>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/image.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/images/file_mode.h"
#include "engine/images/links_in_root.h"
#include "store/image_changes.h"

namespace stockade::engine {
namespace {

void add_matches(const CopySource& source, const std::string& directory,
                 std::span<const std::string_view> parts, std::vector<std::string>& found) {
  check_depth(static_cast<int>(std::ranges::count(directory, '/')), directory);
  const std::optional<store::Node> node = source.find(directory);
  if (node && parts.empty()) found.push_back(directory);
  if (!node || parts.empty() || !node->is_directory()) return;
  if (parts[0].find_first_of("*?[") == std::string_view::npos)
    return add_matches(source, join_path(directory, parts[0]), parts.subspan(1), found);
  const bool is_deep = parts[0] == "**" && parts.size() > 1;
  if (is_deep) add_matches(source, directory, parts.subspan(1), found);
  for (const std::string& name : source.view.names(*node)) {
    const std::optional<store::Node> child =
        is_deep ? source.view.child(*node, name) : std::nullopt;
    if (is_deep ? child && child->is_directory() : matches_name(parts[0], name))
      add_matches(source, join_path(directory, name), is_deep ? parts : parts.subspan(1), found);
  }
}

struct stat new_status(mode_t mode, Owner owner) {
  struct stat status{};
  status.st_mode = mode;
  status.st_uid = owner.uid;
  status.st_gid = owner.gid;
  status.st_mtime = std::time(nullptr);
  return status;
}

}  // namespace

std::optional<store::Node> CopySource::find(const std::string& path) const {
  const std::string real = follow_links(path, view);
  if (hides(real)) return std::nullopt;
  std::optional<store::Node> node = view.find(real);
  const bool is_ignored = ignored.ignores(path) || ignored.ignores(real);
  if (node && is_ignored && !(node->is_directory() && ignored.may_spare_within(real)))
    return std::nullopt;
  return node;
}

std::vector<std::string> CopySource::match(const std::string& pattern) const {
  const std::string whole = normal_path("/" + pattern);
  std::vector<std::string> found;
  add_matches(*this, "", split(whole, '/'), found);
  if (!found.empty() || pattern.find_first_of("*?[") != std::string::npos) return found;
  throw Error(
      format("the {} has no {}", digest.empty() ? "context" : "image", pattern),
      ignored.ignores(whole.substr(1)) ? "take it out of .dockerignore" : "correct the path");
}

// Unlike USER, a lone name or number gives the group that has the user's number.
void CopyLayer::set_owner(const std::string& user_and_group) {
  if (user_and_group.empty()) return;
  const auto read = [&](const char* path) {
    const std::optional<store::Node> file = image_.find(follow_links(path, image_));
    return file && file->is_file() ? read_all(image_.open_file(*file).get()) : "";
  };
  try {
    const Account account = Image().account_of(user_and_group, read, true);
    const bool has_own_group =
        user_and_group.find(':') != std::string::npos || !parse_number<uid_t>(user_and_group);
    owner_ = {account.uid, has_own_group ? account.gid : account.uid};
  } catch (const Error& error) {
    throw error.with_cure("add it in an earlier step, or give a number below 65536");
  }
}

bool CopyLayer::is_directory(const std::string& path) const {
  const std::string real = follow_links(path, image_);
  if (const auto entry = entries_.find(real); entry != entries_.end())
    return S_ISDIR(entry->second.status.st_mode);
  const std::optional<store::Node> node = image_.find(real);
  return node && node->is_directory();
}

std::string CopyLayer::add_directories(const std::string& path) {
  std::string real = follow_links(path, image_);
  if (real.empty() || (entries_.contains(real) && is_directory(real))) return real;
  add_directories(parent_path(real));
  const std::optional<store::Node> node = image_.find(real);
  if (entries_.contains(real) || (node && !node->is_directory()))
    throw Error(format("/{} is not a directory", real),
                "choose another destination, or remove it first");
  if (node) {
    entries_[real] = {node->status, &image_, real};
  } else {
    put(real, {new_status(S_IFDIR | 0755, owner_.value_or(Owner{0, 0}))});
  }
  return real;
}

void CopyLayer::add_empty_directory(const std::string& path, mode_t directory_mode) {
  const std::string place = place_for(follow_links(path, image_));
  put(place, {new_status(S_IFDIR | directory_mode, owner_.value_or(Owner{0, 0}))});
  put(join_path(place, store::kOpaqueName), {new_status(S_IFREG, {0, 0})});
}

std::string CopyLayer::place_for(const std::string& destination) {
  return join_path(add_directories(parent_path(destination)), base_name(destination));
}

void CopyLayer::put(const std::string& path, Entry entry) {
  constexpr size_t kMostEntries = 4'000'000;
  if (entries_.size() == kMostEntries)
    throw Error(format("it has more than {} files", kMostEntries), "copy fewer");
  // A file that takes a directory's place in this layer takes that of its contents too.
  if (!S_ISDIR(entry.status.st_mode))
    entries_.erase(entries_.lower_bound(path + "/"), entries_.lower_bound(path + "0"));
  entries_[path] = std::move(entry);
  has_changes_ = true;
}

void CopyLayer::add(const CopySource& source, const std::string& path,
                    const std::string& destination) {
  const std::string real = follow_links(path, source.view);
  const store::Node node = source.view.find(real).value();
  if (node.is_directory()) {
    add_children(source, node, real, add_directories(destination), real.size());
  } else if (!excluded.ignores(base_name(path))) {
    add_node(source, node, real, place_for(follow_links(destination, image_)), real.size());
  }
}

void CopyLayer::add_exactly(const CopySource& source, const std::string& path,
                            const std::string& destination) {
  const std::string real = join_path(follow_links(parent_path(path), source.view), base_name(path));
  if (!excluded.ignores(path))
    add_node(source, source.view.find(real).value(), real, place_for(destination), 0);
}

void CopyLayer::add_node(const CopySource& source, const store::Node& node, const std::string& path,
                         const std::string& place, size_t top_length) {
  if (base_name(place).starts_with(store::kWhiteoutPrefix))
    throw Error(format("no image can hold a file named /{}", place), "list it in .dockerignore");
  if (!node.is_directory() && !node.is_file() && !node.is_link() && !S_ISFIFO(node.status.st_mode))
    return;
  Entry entry{node.status, &source.view, path, "", source.digest};
  if (owner_ || source.digest.empty()) {
    entry.status.st_uid = owner_ ? owner_->uid : 0;
    entry.status.st_gid = owner_ ? owner_->gid : 0;
  }
  if (!mode.empty() && !node.is_link())
    entry.status.st_mode = changed_mode(node.status.st_mode, mode);
  if (!node.is_directory()) return put(place, std::move(entry));
  const std::string real = is_directory(place) ? add_directories(place) : place;
  if (real == place && !real.empty()) put(place, std::move(entry));
  add_children(source, node, path, real, top_length);
}

void CopyLayer::add_children(const CopySource& source, const store::Node& directory,
                             const std::string& path, const std::string& place, size_t top_length) {
  check_depth(static_cast<int>(std::ranges::count(path, '/')), path);
  for (const std::string& name : source.view.names(directory)) {
    const std::string inner = join_path(path, name);
    const bool is_ignored = source.ignored.ignores(inner);
    if (source.hides(inner) || (is_ignored && !source.ignored.may_spare_within(inner)) ||
        excluded.ignores(inner.substr(top_length == 0 ? 0 : top_length + 1)))
      continue;
    const std::optional<store::Node> child = source.view.child(directory, name);
    if (!child || (is_ignored && !child->is_directory())) continue;
    const size_t before = entries_.size();
    add_node(source, *child, inner, join_path(place, name), top_length);
    if (is_ignored && entries_.size() == before + 1) entries_.erase(join_path(place, name));
  }
}

void CopyLayer::add_text(const std::string& destination, std::string text) {
  Entry entry{.status = new_status(changed_mode(S_IFREG | 0644, mode.empty() ? "644" : mode),
                                   owner_.value_or(Owner{0, 0})),
              .text = std::move(text)};
  entry.status.st_size = static_cast<off_t>(entry.text.size());
  put(place_for(follow_links(destination, image_)), std::move(entry));
}

store::Node CopyLayer::node_of(const Entry& entry) const {
  std::optional<store::Node> node = entry.view->find(entry.path);
  if (!node || node->status.st_ino != entry.status.st_ino ||
      (!node->is_directory() &&
       nanoseconds_of(node->status.st_ctim) != nanoseconds_of(entry.status.st_ctim)))
    throw Error(format("{} changed during the build", entry.path), "build again");
  return std::move(*node);
}

std::string CopyLayer::digest() const {
  Sha256 hash;
  for (const auto& [path, entry] : entries_) {
    std::string content =
        entry.image_digest.empty() ? sha256_hex(entry.text) : entry.image_digest + entry.path;
    if (entry.view && entry.image_digest.empty() && !S_ISDIR(entry.status.st_mode)) {
      try {
        const store::Node node = node_of(entry);
        if (node.is_link()) content = sha256_hex(store::View::link_target(node));
        if (node.is_file()) content = sha256_of_file(entry.view->open_file(node).get());
      } catch (const Error& error) {
        if (error.code() != EACCES) throw;
        throw Error::from_errno(EACCES, "read " + entry.path).with_cure("list it in .dockerignore");
      }
    }
    hash.add(format("{}{}{} {} {} {}{}", path, '\0', entry.status.st_mode, entry.status.st_uid,
                    entry.status.st_gid, content, '\0'));
  }
  return hash.hex_digest();
}

void CopyLayer::write(TarWriter& tar) const {
  for (const auto& [path, entry] : entries_) {
    if (entry.view) {
      tar.add_node(path, entry.status, *entry.view, node_of(entry));
      node_of(entry);
    } else {
      tar.add_entry(path, entry.status,
                    entry.text.empty() ? -1 : sealed_file("text", entry.text).get());
    }
  }
}

}  // namespace stockade::engine

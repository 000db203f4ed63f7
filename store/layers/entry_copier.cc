#include "store/layers/entry_copier.h"

#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {
namespace {

uint32_t shifted_id(uint32_t id, uint32_t from, uint32_t to) {
  const uint32_t offset = id % kUnmappedIdCount;
  if (from == to || id - offset != from - from % kUnmappedIdCount) return id;
  if (id == from) return to;
  const uint32_t to_offset = to % kUnmappedIdCount;
  return to - to_offset + (offset == to_offset ? from % kUnmappedIdCount : offset);
}

bool is_acl(std::string_view name) {
  return name.starts_with("system.posix_acl_");
}

// The kernel wants the entries of each tag in the order of their ids.
void shift_acl(std::string& value, Owner from, Owner to) {
  constexpr size_t kHeader = sizeof(posix_acl_xattr_header);
  if (value.size() <= kHeader) return;
  std::vector<posix_acl_xattr_entry> entries((value.size() - kHeader) /
                                             sizeof(posix_acl_xattr_entry));
  const size_t bytes = entries.size() * sizeof(posix_acl_xattr_entry);
  std::memcpy(entries.data(), value.data() + kHeader, bytes);
  for (posix_acl_xattr_entry& entry : entries) {
    if (entry.e_tag == ACL_USER) entry.e_id = shifted_id(entry.e_id, from.uid, to.uid);
    if (entry.e_tag == ACL_GROUP) entry.e_id = shifted_id(entry.e_id, from.gid, to.gid);
  }
  std::ranges::sort(entries, {}, [](const auto& one) { return std::pair(one.e_tag, one.e_id); });
  std::memcpy(value.data() + kHeader, entries.data(), bytes);
}

void shift_capability(std::string& value, Owner from, Owner to) {
  vfs_ns_cap_data capability{};
  if (value.size() != sizeof capability) return;
  std::memcpy(&capability, value.data(), sizeof capability);
  capability.rootid = shifted_id(capability.rootid, from.uid, to.uid);
  std::memcpy(value.data(), &capability, sizeof capability);
}

void check_mark(int result, std::string_view action) {
  if (result < 0) throw Error::from_errno(errno == EPERM ? EOPNOTSUPP : errno, action);
}

}  // namespace

std::optional<Owner> OwnerMap::of(const struct stat& status) const {
  if (kind_ == Kind::kOwn) return std::nullopt;
  if (kind_ != Kind::kShifted) return to_;
  return Owner{shifted_id(status.st_uid, from_.uid, to_.uid),
               shifted_id(status.st_gid, from_.gid, to_.gid)};
}

bool OwnerMap::convert_attribute(std::string_view name, std::string& value) const {
  const bool is_capability = name == "security.capability";
  if (kind_ == Kind::kAllToOne) return !is_acl(name) && !is_capability;
  if (kind_ == Kind::kGiven) return !is_capability;
  if (is_acl(name)) shift_acl(value, from_, to_);
  if (is_capability) shift_capability(value, from_, to_);
  return true;
}

bool EntryCopier::is_wanted(std::string_view attribute) const {
  const bool is_mark =
      attribute.starts_with("user.overlay.") || attribute.starts_with("trusted.overlay.");
  if (attributes_ == Attributes::kOfHost)
    return !is_mark && (attribute.starts_with("user.") || is_acl(attribute));
  // "origin" tells a file that was edited from one that was made anew. The kernel stores a task's
  // own "overlay." attributes with that word doubled.
  if (is_mark)
    return attributes_ == Attributes::kAll || attribute.ends_with(".overlay.origin") ||
           attribute.find(".overlay.overlay.") != std::string_view::npos;
  return attribute.starts_with("user.") || is_acl(attribute) || attribute == "security.capability";
}

void EntryCopier::copy_extended_attributes(int source, int copy) const {
  static std::array<char, 65536> names;
  static std::array<char, 65536> buffer;
  const ssize_t size = flistxattr(source, names.data(), names.size());
  if (size < 0 && errno == EOPNOTSUPP) return;
  for (const std::string_view name :
       split({names.data(), static_cast<size_t>(check(size, "list extended attributes"))}, '\0')) {
    if (!is_wanted(name)) continue;
    const std::string key(name);
    const ssize_t length = fgetxattr(source, key.c_str(), buffer.data(), buffer.size());
    if (length < 0 && errno == ENODATA) continue;
    std::string value(buffer.data(), check(length, "read the attribute {}", key));
    if (!owners.convert_attribute(name, value)) continue;
    check_attribute(fsetxattr(copy, key.c_str(), value.data(), value.size(), 0), key);
  }
}

// An ordinary user's namespace cannot name the other users in an ACL. And the host's file system
// may hold attributes that the state directory's cannot.
void EntryCopier::check_attribute(int result, std::string_view name) const {
  if (result < 0 && errno != EINVAL && attributes_ != Attributes::kOfHost)
    check(result, "copy the attribute {}", name);
}

// A pipe or a socket cannot be opened, so its ACL is copied by path. It has no other attribute.
void EntryCopier::copy_acl_of_special(int source, const std::string& copy) const {
  constexpr const char* kName = "system.posix_acl_access";
  std::optional<std::string> acl = FileAccess::direct().read_xattr(source, kName);
  if (!acl || !owners.convert_attribute(kName, *acl)) return;
  check_attribute(lsetxattr(copy.c_str(), kName, acl->data(), acl->size(), 0), kName);
}

// A change of owner clears setuid bits and capabilities, so it comes first. Each change is written
// to the file system's journal, so one that would change nothing is left out.
void EntryCopier::set_attributes(int source, const struct stat& status, int copy) const {
  const struct stat made = status_of(copy);
  const std::optional<Owner> owner = owners.of(status);
  if (owner && *owner != Owner{made.st_uid, made.st_gid})
    check(fchown(copy, owner->uid, owner->gid), "set the owner of a copy");
  if (source >= 0) copy_extended_attributes(source, copy);
  if (!S_ISREG(made.st_mode) || made.st_mode != status.st_mode)
    check(fchmod(copy, status.st_mode & 07777), "set the mode of a copy");
  const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
  check(futimens(copy, times.data()), "set the times of a copy");
}

void EntryCopier::finish_directory(int source, const struct stat& status, int directory) const {
  set_attributes(source, status, directory);
}

bool EntryCopier::link_to_earlier_copy(const struct stat& status, int parent,
                                       const std::string& path) {
  if (status.st_nlink < 2 || is_whiteout(status)) return false;
  const auto [first, is_first] = linked_.try_emplace({status.st_dev, status.st_ino}, path);
  if (is_first) return false;
  const Fd holder = descend(top_, parent_path(first->second));
  check(linkat(holder.get(), base_name(first->second).c_str(), parent, base_name(path).c_str(), 0),
        "link {}", path);
  return true;
}

void EntryCopier::copy(int source, const struct stat& status, int parent, const std::string& path) {
  if (link_to_earlier_copy(status, parent, path)) return;
  const std::string name = base_name(path);
  if (S_ISREG(status.st_mode)) {
    const Fd copy =
        open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL, (status.st_mode & 0777) | S_IWUSR);
    if (source >= 0 && status.st_size > 0) copy_bytes(source, copy.get(), on_bytes);
    return set_attributes(source, status, copy.get());
  }
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
    return make_whiteout(parent, name);  // It is the only device that a task can have made.
  if (S_ISLNK(status.st_mode)) {
    check(symlinkat(read_link(source, "").c_str(), parent, name.c_str()), "copy {}", path);
  } else {
    check(mknodat(parent, name.c_str(), status.st_mode, 0), "copy {}", path);
    copy_acl_of_special(source, join_path(proc_path(parent), name));
    check(fchmodat(parent, name.c_str(), status.st_mode & 07777, 0), "copy {}", path);
  }
  if (const std::optional<Owner> owner = owners.of(status))
    check(fchownat(parent, name.c_str(), owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW), "own {}",
          path);
  const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
  check(utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "date {}", path);
}

Fd EntryCopier::open_source(const Node& node) {
  if (!node.is_file() && !node.is_directory()) return duplicate(node.fd());
  return open_at(AT_FDCWD, proc_path(node.fd()), O_RDONLY);
}

void EntryCopier::copy_tree(const View& view, const Node& node, int parent,
                            const std::string& path) {
  if (!node.is_directory()) return copy(open_source(node).get(), node.status, parent, path);
  copy_contents(view, node, make_directory(parent, base_name(path), S_IRWXU).get(), path);
}

void EntryCopier::copy_contents(const View& view, const Node& directory, int copy,
                                const std::string& path) {
  check_depth(static_cast<int>(std::ranges::count(path, '/')), path);
  for (const std::string& name : view.names(directory)) {
    if (const std::optional<Node> child = view.child(directory, name)) {
      copy_tree(view, *child, copy, join_path(path, name));
    } else if (attributes_ == Attributes::kAll && status_at(directory.fd(), name)) {
      make_whiteout(copy, name);
    }
  }
  finish_directory(open_source(directory).get(), directory.status, copy);
}

void make_whiteout(int parent, const std::string& name) {
  check_mark(mknodat(parent, name.c_str(), S_IFCHR, 0), "make a whiteout");
}

void mark_opaque(int directory, Marks marks) {
  check_mark(fsetxattr(directory, mark_name(marks, "opaque").c_str(), "y", 1, 0),
             "mark a directory as opaque");
}

void mark_redirect(int directory, const std::string& path) {
  const std::string value = "/" + path;
  check_mark(fsetxattr(directory, mark_name(Marks::kTrusted, "redirect").c_str(), value.data(),
                       value.size(), 0),
             "mark a directory as renamed");
}

}  // namespace stockade::store

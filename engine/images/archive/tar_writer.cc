#include "engine/images/archive/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/capability.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/images/archive/extractor.h"
#include "store/image_changes.h"

namespace stockade::engine {

namespace {

// On the host, a task's id is the image's id plus a multiple of this.
constexpr uint32_t kIds = 65536;

void give_acl_the_images_ids(std::string& acl) {
  posix_acl_xattr_entry entry{};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof entry <= acl.size();
       at += sizeof entry) {
    std::memcpy(&entry, &acl[at], sizeof entry);
    if (entry.e_tag == ACL_USER || entry.e_tag == ACL_GROUP) entry.e_id %= kIds;
    std::memcpy(&acl[at], &entry, sizeof entry);
  }
}

// The third form of a file capability names the root of one user namespace. The second names none.
void make_capability_portable(std::string& capability) {
  if (capability.size() != XATTR_CAPS_SZ_3) return;
  capability.resize(XATTR_CAPS_SZ_2);
  capability[3] = VFS_CAP_REVISION_2 >> VFS_CAP_REVISION_SHIFT;
}

}  // namespace

TarWriter::TarWriter(int file, bool keeps_owners)
    : archive_(archive_write_new(), archive_write_free), keeps_owners_(keeps_owners) {
  must(archive_write_set_format_pax_restricted(archive_.get()));
  must(archive_write_set_format_option(archive_.get(), "pax", "hdrcharset", "BINARY"));
  must(archive_write_open_fd(archive_.get(), file));
}

void TarWriter::must(int64_t status) const {
  if (status < 0) throw Error::from_errno(archive_errno(archive_.get()), "write a tar");
}

void TarWriter::add_attributes(archive_entry* entry, int file) const {
  static std::array<char, XATTR_LIST_MAX> names;
  static std::array<char, XATTR_SIZE_MAX> buffer;
  const std::string path = proc_path(file);
  const ssize_t size = std::max<ssize_t>(0, listxattr(path.c_str(), names.data(), names.size()));
  for (const std::string_view listed : split({names.data(), static_cast<size_t>(size)}, '\0')) {
    const std::string name(listed);
    const bool is_acl = name.starts_with("system.");
    if (!is_attribute_of_images(name) || (is_acl && !keeps_owners_)) continue;
    const ssize_t length = getxattr(path.c_str(), name.c_str(), buffer.data(), buffer.size());
    if (length < 0) continue;  // Only a "user." attribute takes a right to read.
    std::string value(buffer.data(), length);
    if (is_acl) give_acl_the_images_ids(value);
    if (name.starts_with("security.")) make_capability_portable(value);
    archive_entry_xattr_add_entry(entry, name.c_str(), value.data(), value.size());
  }
}

void TarWriter::add_node(const std::string& path, const struct stat& status,
                         const store::View& view, const store::Node& node) {
  if (node.is_link()) return add_entry(path, status, -1, store::View::link_target(node));
  if (node.is_file()) return add_entry(path, status, view.open_file(node).get(), {}, node.fd());
  if (S_ISFIFO(node.status.st_mode) || (node.is_directory() && directories_.insert(path).second))
    add_entry(path, status, -1, {}, node.fd());
}

void TarWriter::add_entry(const std::string& path, const struct stat& status, int source,
                          const std::string& target, int attributes) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  const Owner owner = !keeps_owners_
                          ? Owner{0, 0}
                          : owner_.value_or(Owner{status.st_uid % kIds, status.st_gid % kIds});
  archive_entry_copy_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), status.st_mode);
  archive_entry_set_uid(entry.get(), owner.uid);
  archive_entry_set_gid(entry.get(), owner.gid);
  archive_entry_set_mtime(entry.get(), std::max<time_t>(0, status.st_mtime), 0);
  off_t left = source < 0 ? 0 : status.st_size;
  if (S_ISLNK(status.st_mode)) archive_entry_copy_symlink(entry.get(), target.c_str());
  if (S_ISREG(status.st_mode) && status.st_nlink > 1) {
    const auto [first, is_first] = linked_.try_emplace({status.st_dev, status.st_ino}, path);
    if (!is_first) archive_entry_copy_hardlink(entry.get(), first->second.c_str());
    if (!is_first) left = 0;
  }
  archive_entry_set_size(entry.get(), left);
  if (attributes >= 0) add_attributes(entry.get(), attributes);
  // It warns of a name that is not ASCII, and writes that as it is.
  if (const int result = archive_write_header(archive_.get(), entry.get()); result != ARCHIVE_WARN)
    must(result);
  std::array<char, 1 << 16> block;
  for (off_t done = 0, size = 0; done < left; done += size) {
    size = check(pread(source, block.data(), std::min<off_t>(left - done, block.size()), done),
                 "read {}", path);
    if (size == 0) throw Error(path + " is being changed");
    must(archive_write_data(archive_.get(), block.data(), size));
  }
}

void TarWriter::add_directory(const std::string& path, const struct stat& status) {
  if (directories_.insert(path).second) add_entry(path, status);
}

void TarWriter::add_file(const std::string& path, mode_t mode, int source) {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
    add_directory(path.substr(0, slash), {.st_mode = S_IFDIR | 0755});
  add_entry(path, {.st_mode = S_IFREG | mode, .st_size = status_of(source).st_size}, source);
}

void TarWriter::add_layer(const store::View& view, const std::string& path,
                          std::optional<Owner> owner) {
  owner_ = owner;
  top_ = path;
  if (!path.empty()) add_entry(path, view.root().status);
  add_children(view, view.root(), path, false, 0);
  owner_.reset();
}

void TarWriter::add_children(const store::View& view, const store::Node& directory,
                             const std::string& path, bool is_whole, int depth) {
  check_depth(depth, path);
  if (!is_whole && directory.base_path != path_within(path, top_).value_or(path)) {
    add_entry(join_path(path, store::kOpaqueName), {.st_mode = S_IFREG});
    is_whole = true;
  }
  for (const std::string& name : is_whole ? view.names(directory) : view.own_names(directory)) {
    const std::string inner = join_path(path, name);
    if (leaves_out && leaves_out(inner)) continue;
    if (name.starts_with(store::kWhiteoutPrefix))
      throw Error(format("no image can hold a file named /{}", inner), "remove it");
    const std::optional<store::Node> node = view.child(directory, name);
    if (!node) {
      if (!is_whole)
        add_entry(join_path(path, format("{}{}", store::kWhiteoutPrefix, name)),
                  {.st_mode = S_IFREG});
      continue;
    }
    const bool is_mount_point = node->status.st_mode == S_IFREG && node->status.st_size == 0 &&
                                (node->status.st_mtime == 0 || !has_dated_mount_points);
    if (!is_mount_point) add_node(inner, node->status, view, *node);
    if (node->is_directory()) add_children(view, *node, inner, is_whole, depth + 1);
  }
}

void TarWriter::finish() {
  must(archive_write_close(archive_.get()));
}

}  // namespace stockade::engine

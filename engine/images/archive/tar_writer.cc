#include "engine/images/archive/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"
#include "store/image_changes.h"

namespace stockade::engine {

TarWriter::TarWriter(int file, bool keeps_owners)
    : archive_(archive_write_new(), archive_write_free), keeps_owners_(keeps_owners) {
  must(archive_write_set_format_gnutar(archive_.get()));
  must(archive_write_open_fd(archive_.get(), file));
}

void TarWriter::must(int64_t status) const {
  if (status < 0) throw Error::from_errno(archive_errno(archive_.get()), "write a tar");
}

void TarWriter::add_entry(const std::string& path, const struct stat& status, int source,
                          const std::string& target) {
  // On the host, a task's id is the image's id plus a multiple of this.
  constexpr uint32_t kIds = 65536;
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
  must(archive_write_header(archive_.get(), entry.get()));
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
    if (name.starts_with(store::kWhiteoutPrefix))
      throw Error(format("no image can hold a file named /{}", inner), "remove it");
    const std::optional<store::Node> node = view.child(directory, name);
    if (!node) {
      if (!is_whole)
        add_entry(join_path(path, format("{}{}", store::kWhiteoutPrefix, name)),
                  {.st_mode = S_IFREG});
    } else if (node->is_directory()) {
      add_directory(inner, node->status);
      add_children(view, *node, inner, is_whole, depth + 1);
    } else if (node->is_file()) {
      const bool is_mount_point = node->status.st_mode == S_IFREG && node->status.st_size == 0;
      if (!is_mount_point) add_entry(inner, node->status, view.open_file(*node).get());
    } else if (node->is_link() || S_ISFIFO(node->status.st_mode)) {
      add_entry(inner, node->status, -1, node->is_link() ? store::View::link_target(*node) : "");
    }
  }
}

void TarWriter::finish() {
  must(archive_write_close(archive_.get()));
}

}  // namespace stockade::engine

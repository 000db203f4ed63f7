#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "base/os/tree.h"
#include "store/layers/view.h"

struct archive;
struct archive_entry;

namespace stockade::engine {

// Writes a plain tar, whose bytes depend only on what is added to it.
class TarWriter {
 public:
  // Without `keeps_owners`, every entry belongs to root.
  TarWriter(int file, bool keeps_owners);

  // Adds a file that belongs to root and has the time 0, and the directories above it.
  void add_file(const std::string& path, mode_t mode, int source);
  void add_directory(const std::string& path, const struct stat& status);
  // Adds one file, link or directory of a view, with that status in place of its own.
  void add_node(const std::string& path, const struct stat& status, const store::View& view,
                const store::Node& node);
  // Adds an entry with the bytes of `source`, or a link's `target`, and the extended attributes of
  // the file `attributes`.
  void add_entry(const std::string& path, const struct stat& status, int source = -1,
                 const std::string& target = {}, int attributes = -1);
  // Adds what the upper layer of `view` changes, beneath `path`, with whiteouts for deletions. If
  // `owner` is set, every entry gets that owner.
  void add_layer(const store::View& view, const std::string& path, std::optional<Owner> owner = {});
  void finish();

  // Says whether add_layer() is to leave out a path, with all that is beneath it.
  std::function<bool(const std::string& path)> leaves_out;
  // If not, as in tasks of earlier releases, any empty file of mode 0 is taken for a mount point.
  bool has_dated_mount_points = false;

 private:
  void add_children(const store::View& view, const store::Node& directory, const std::string& path,
                    bool is_whole, int depth);
  void add_attributes(archive_entry* entry, int file) const;
  void must(int64_t status) const;

  std::unique_ptr<archive, int (*)(archive*)> archive_;
  bool keeps_owners_;
  std::string top_;  // Where in the archive the layer that is being added goes.
  std::optional<Owner> owner_;
  std::set<std::string> directories_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;  // The first path of each hard link.
};

}  // namespace stockade::engine

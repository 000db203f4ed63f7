#pragma once

#include <map>
#include <memory>
#include "base/os/tree.h"
#include "store/files/view.h"

struct archive;

namespace stockade::engine {

// Writes a plain tar, whose bytes depend only on what is added to it.
class TarWriter {
 public:
  explicit TarWriter(int file);

  // Root's, and of no date. Its parents are added too.
  void add_file(const std::string& path, mode_t mode, int source);
  void add_directory(const std::string& path, const struct stat& status);
  // What the upper half of `view` changes, at `path`. With `owner`, all is that one's.
  void add_layer(const store::View& view, const std::string& path, std::optional<Owner> owner = {});
  void finish();

 private:
  void add_children(const store::View& view, const store::Node& directory, const std::string& path,
                    bool is_whole, int depth);
  void add_entry(const std::string& path, const struct stat& status, int source = -1,
                 const std::string& target = {});
  void must(int64_t status) const;

  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::optional<Owner> owner_;
  std::set<std::string> directories_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

}  // namespace stockade::engine

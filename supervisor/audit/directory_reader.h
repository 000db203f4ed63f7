#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"

namespace stockade::supervisor {

// Opens the directory at `path` beneath `top`. It crosses mounts but follows no link. If the result
// is empty, errno says why.
Fd open_directory(int top, const std::string& path, int flags);

// Lists a directory one entry at a time, so that the caller can pause in a huge one. Unlike
// list_directory(), it does not open the directory again, which a watch would report as a read.
class DirectoryReader {
 public:
  struct Entry {
    std::string name;
    unsigned char type;  // DT_DIR, DT_CHR and so on.
  };

  explicit DirectoryReader(Fd directory) : directory_(std::move(directory)) {}  // Open to read.

  int fd() const { return directory_.get(); }
  // Returns the next entry other than "." and "..". Returns nothing at the end, or if the directory
  // has been removed.
  std::optional<Entry> next();

 private:
  bool read_batch();

  Fd directory_;
  std::vector<Entry> batch_;
  size_t position_ = 0;
};

}  // namespace stockade::supervisor

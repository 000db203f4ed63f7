#pragma once

#include <set>
#include "base/os/fd.h"

namespace stockade::engine {

// A file, link or directory of an image, read from its layers without mounting them. It follows no
// link.
class Stacked {
 public:
  static constexpr const char* kOpaqueMark = "user.overlay.opaque";

  // Of a directory, its part in each layer, the topmost first.
  explicit Stacked(std::vector<Fd> parts) : parts_(std::move(parts)), status_(status_of(fd())) {}

  int fd() const { return parts_.at(0).get(); }
  const struct stat& status() const { return status_; }
  std::optional<Stacked> find(std::string_view path) const;
  std::set<std::string> names() const;  // Some may turn out to be whiteouts.
  Fd open() const;                      // Throws unless it is a file.

 private:
  std::optional<Stacked> child(const std::string& name) const;

  std::vector<Fd> parts_;
  struct stat status_;
};

}  // namespace stockade::engine

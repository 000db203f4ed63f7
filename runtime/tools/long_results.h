#pragma once

#include <map>

#include "base/os/fd.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {

// Results that are too long for the context. They are in a file with no name, which only this
// process has open.
class Handles {
 public:
  explicit Handles(size_t longest) : longest_(longest) {}

  bool is_empty() const { return kept_.empty(); }
  // Leaves the beginning and the end of a long one, and says where the rest is.
  void shorten(ToolResult& result, const std::string& handle);
  Tool tool() const;

 private:
  struct Kept {
    off_t start;
    size_t size;
    Source source;
  };

  size_t longest_;
  Fd file_;
  off_t size_ = 0;
  std::map<std::string, Kept> kept_;
};

}  // namespace stockade::runtime

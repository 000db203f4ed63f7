#pragma once

#include <map>
#include <string>

#include "base/os/fd.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {

// Keeps tool results that are too long for the context, in an unnamed file that only this process
// has open.
class LongResults {
 public:
  explicit LongResults(size_t longest) : longest_(longest) {}

  bool is_empty() const { return kept_.empty(); }
  // If `result` is too long, stores it under `handle` and replaces its middle with a note.
  void shorten(ToolResult& result, const std::string& handle);
  // Returns the read_result tool, with which the model reads a stored result.
  Tool tool() const;

 private:
  // Where one stored result lies in `file_`.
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

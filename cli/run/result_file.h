#pragma once

#include <string>

#include "base/os/caller.h"
#include "base/os/fd.h"
#include "store/result.h"

namespace stockade::cli {

// Where --result goes. It is checked before the task starts and written after it has ended. The
// task may have been able to write there, so whatever then has the name is replaced, not opened.
class ResultFile {
 public:
  ResultFile(const std::string& path, const Caller& caller);

  bool is_stream() const { return static_cast<bool>(stream_); }
  // Throws if a link in one of those directories chose where it is.
  void distrust(const std::vector<std::string>& directories) const;
  void write(const store::Result& result) const;

 private:
  void replace(const std::string& text) const;

  const Caller& caller_;
  std::string path_;
  Fd stream_;  // For a device or a pipe.
  Fd directory_;
};

}  // namespace stockade::cli

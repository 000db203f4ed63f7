#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/value.h"

namespace stockade::cli {

// The file of --result. Its place is checked before the task starts, and it is written after the
// task has ended. The task may have put a link or a pipe there, so the name is replaced, not
// opened.
class ResultFile {
 public:
  // Throws if the caller cannot write there.
  ResultFile(const std::string& path, const Caller& caller);

  bool is_stream() const { return static_cast<bool>(stream_); }
  // Throws if the file's path passes through a link in one of `directories`, which a task can
  // write.
  void distrust(const std::vector<std::string>& directories) const;
  void write(const Value& result) const;

 private:
  void replace(const std::string& text) const;

  const Caller& caller_;
  std::string path_;
  Fd stream_;  // Open if the name was a device or a pipe before the task started.
  Fd directory_;
};

}  // namespace stockade::cli

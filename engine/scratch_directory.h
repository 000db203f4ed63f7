#pragma once

#include <functional>
#include <string>

#include "base/os/caller.h"
#include "engine/context.h"

namespace stockade::engine {

// A new private directory under /var/tmp. The destructor removes it with its contents, and gives a
// notice if that fails.
class ScratchDirectory {
 public:
  ScratchDirectory(const Context& context, Caller owner);
  explicit ScratchDirectory(const Context& context) : ScratchDirectory(context, context.caller) {}
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& path() const { return path_; }

 private:
  std::function<void(const Notice&)> notify_;
  Caller owner_;
  std::string path_;
};

}  // namespace stockade::engine

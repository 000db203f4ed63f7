#pragma once

#include <functional>
#include <string>

#include "base/os/caller.h"
#include "base/os/process.h"
#include "engine/context.h"

namespace stockade::engine {

// A new private directory under /var/tmp. The destructor removes it with its contents, and gives a
// notice if that fails. If this process is killed, a child of it removes the directory. The process
// must have only one thread.
class ScratchDirectory {
 public:
  ScratchDirectory(const Context& context, Caller owner);
  explicit ScratchDirectory(const Context& context) : ScratchDirectory(context, context.caller) {}
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& path() const { return path_; }

 private:
  void remove() const;
  Process start_remover() const;

  std::function<void(const Notice&)> notify_;
  Caller owner_;
  std::string path_;
  Process remover_;
};

}  // namespace stockade::engine

#pragma once

#include "base/directories.h"
#include "base/os/caller.h"
#include "protocol/control.h"

namespace stockade::engine {

// Who is calling, and where Stockade keeps its files for them.
struct Context {
  Caller caller;
  Home home;
  std::optional<Caller> keeper;  // Who fetches secrets, if not the caller: a service's own user.
  // The command changes nothing, so "last" may stand for another project's task.
  bool only_reads = false;

  static Context of_this_process();
};

}  // namespace stockade::engine

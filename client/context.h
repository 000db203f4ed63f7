#pragma once

#include "common/caller.h"
#include "common/requests.h"

namespace stockade {

// Who is calling, and where Stockade keeps its files for them.
struct Context {
  Caller caller;
  Home home;

  static Context of_this_process();
};

}  // namespace stockade

#pragma once

#include "base/os/sibling_program.h"
#include "protocol/service_jobs.h"
#include "store/queue_store.h"

namespace stockade::service {

// What the launcher shares with each monitor that it forks.
struct Office {
  const Charter& charter;
  Program worker{kWorkerProgram};
  Store store{charter.home.state};
  Desk desk{store, charter.desk};
  Pipe news = make_pipe();  // A line for each ticket that comes, or goes unstarted.
};

}  // namespace stockade::service

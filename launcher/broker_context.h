#pragma once

#include "base/os/sibling_program.h"
#include "protocol/service_jobs.h"
#include "store/queue_store.h"

namespace stockade::launcher {

// What the launcher shares with each monitor that it forks.
struct BrokerContext {
  const protocol::ServiceSpec& service_spec;
  SiblingProgram worker{protocol::kWorkerProgram};
  store::Store store{service_spec.home.state};
  store::QueueStore queue_store{store, service_spec.queue_store};
  Pipe news = make_pipe();  // A line for each ticket that comes, or goes unstarted.
};

}  // namespace stockade::launcher

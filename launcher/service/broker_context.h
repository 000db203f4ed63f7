#pragma once

#include "base/os/fd.h"
#include "base/os/sibling_program.h"
#include "protocol/service_jobs.h"
#include "store/queue_store.h"
#include "store/store.h"

namespace stockade::launcher {

// What the launcher shares with each monitor that it forks.
struct BrokerContext {
  const protocol::ServiceSpec& service;
  SiblingProgram worker{protocol::kWorkerProgram};
  store::Store store{service.home.local()};
  store::QueueStore queue_store{store, service.queue_store};
  // Tells the launcher of each task that joins the queue, or leaves it without starting.
  Pipe queue_events = make_pipe();
};

}  // namespace stockade::launcher

#pragma once

#include "protocol/service_jobs.h"
#include "service/worker/service_broker.h"

namespace stockade::service {

// Starts the job's task, unless an earlier worker has, and returns when it has ended and left the
// queue. A task runs at most once, however often the service is restarted.
void run_queued_task(const protocol::Job& job, const ServiceBroker& broker);

}  // namespace stockade::service

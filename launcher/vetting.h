#pragma once

#include "protocol/service_jobs.h"

namespace stockade::service {

// The request that a supervisor is to get, from what a worker asks for. Whatever could give its
// task more of the host than the caller has is the launcher's to say, or is refused.
RunRequest vetted(const RunRequest& asked, const Job& job, const Seat& seat, const Roster& roster,
                  const std::string& image_folder);

}  // namespace stockade::service

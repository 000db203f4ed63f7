#pragma once

#include "protocol/service_jobs.h"

namespace stockade::launcher {

// The request that a supervisor is to get, from what a worker asks for. Whatever could give its
// task more of the host than the caller has is the launcher's to say, or is refused.
protocol::RunRequest vetted(const protocol::RunRequest& asked, const protocol::Job& job,
                            const protocol::CallerRights& caller_rights,
                            const protocol::CallerTable& caller_table,
                            const std::string& image_folder);

}  // namespace stockade::launcher

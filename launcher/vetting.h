#pragma once

#include <string>

#include "protocol/control.h"
#include "protocol/service_jobs.h"

namespace stockade::launcher {

// Returns the request that a root supervisor may be given, from the one that a worker asks for.
// Each field that could give the task more of the host than its caller has is either set from the
// launcher's own knowledge, or checked. Throws not_for_this_caller() if a check fails.
// `image_folder` is the copy of an image's folder that the monitor made for this worker, or empty.
protocol::RunRequest vetted(const protocol::RunRequest& asked, const protocol::Job& job,
                            const protocol::CallerRights& caller,
                            const protocol::CallerTable& caller_table,
                            const std::string& image_folder);

// What the launcher knows of an admitted user's connection.
struct UserSession {
  Caller user;        // Only the ids count.
  std::string state;  // The store.
  std::string cgroup_parent;
  protocol::AdmittedUser admitted;
};

// The same for an admitted user. Their paths are opened with their ids, and their ports bound so.
protocol::RunRequest vetted(protocol::RunRequest asked, const UserSession& session,
                            const std::string& image_folder);

}  // namespace stockade::launcher

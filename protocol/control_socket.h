#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/bounded_wait.h"
#include "base/os/fd.h"
#include "protocol/control.h"

// Exchanges with a supervisor that both the engine and the launcher need. A running task's
// supervisor listens on a socket in the task's directory.
namespace stockade::protocol {

inline constexpr const char* kControlSocket = "control";

// Returns the listening socket, which is non-blocking.
Fd listen_for_control(int task_directory);
// Returns a connection, or an empty Fd if no supervisor listens. Throws if the supervisor is
// stopped or does not answer.
Fd connect_for_control(int task_directory, const WaitNotice& notice = {});

// Asks for the task's root. Throws an error with the code ECONNREFUSED if `supervisor` has no
// socket.
reply::Entered enter_task(Channel& supervisor, const request::Enter& request);

// The task stays frozen until `connection` is closed.
struct FrozenTask {
  Fd connection;
  Fd layers;
  Fd read_only;  // As in reply::Frozen. May be empty.
};
// Returns nothing if the task is not running.
std::optional<FrozenTask> freeze_task(int task_directory, const WaitNotice& notice = {});

// Starts a supervisor that cleans up after the tasks whose own supervisors died, and waits for it.
// Returns a text for each task that it could not clean up after.
std::vector<std::string> run_sweep(const std::string& state, const WaitNotice& notice = {});
// Starts a supervisor that migrates a task of an earlier format, and waits for it.
void run_migration(const std::string& state, const std::string& id, const WaitNotice& notice = {});

}  // namespace stockade::protocol

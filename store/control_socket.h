#pragma once

#include "base/os/fd.h"

// The socket in a task's directory. It is named through /proc, so the directory's path may be of
// any length.
namespace stockade::store {

Fd listen_for_control(int task_directory);
// Empty if nobody is listening. Throws if the supervisor is stopped, or does not answer.
Fd connect_for_control(int task_directory);
// A connection, which holds the task frozen for as long as it lasts, and the task's layers.
// Neither, if the task is not running.
std::vector<Fd> freeze_task(int task_directory);

}  // namespace stockade::store

#pragma once

#include "protocol/control_socket.h"

namespace stockade::store {

using protocol::connect_for_control;
using protocol::listen_for_control;
inline std::vector<Fd> freeze_task(int task_directory) {
  std::vector<Fd> fds;
  if (auto frozen = protocol::freeze_task(task_directory)) {
    fds.push_back(std::move(frozen->connection));
    fds.push_back(std::move(frozen->layers));
  }
  return fds;
}

}  // namespace stockade::store

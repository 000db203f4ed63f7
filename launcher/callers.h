#pragma once

#include "base/os/sibling_program.h"
#include "protocol/service_jobs.h"

namespace stockade::service {

// Who may call, as config.toml has it now.
class Callers {
 public:
  Callers(const Charter& charter, const Program& worker) : charter_(charter), worker_(worker) {}

  // Read again if the file has changed. While it is broken this throws, and nobody is known.
  const Roster& roster();

  // Each throws a Rejection if there is no such caller. A seat lasts until the next of these calls.
  const Seat& named(const std::string& name);
  const Seat& with_token(const std::string& token);
  const Seat& at_end_of(int connection);

 private:
  const Charter& charter_;
  const Program& worker_;
  Roster roster_;
  std::optional<std::pair<ino_t, int64_t>> version_;
};

// Throws if a peer on the Unix socket is in another network namespace, as every task is.
void refuse_tasks(int connection, int own_socket);

}  // namespace stockade::service

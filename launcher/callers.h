#pragma once

#include "base/os/sibling_program.h"
#include "protocol/service_jobs.h"

namespace stockade::launcher {

// Who may call, as config.toml has it now.
class Callers {
 public:
  Callers(const protocol::ServiceSpec& service_spec, const SiblingProgram& worker)
      : service_spec_(service_spec), worker_(worker) {}

  // Read again if the file has changed. While it is broken this throws, and nobody is known.
  const protocol::CallerTable& caller_table();

  // Each throws a Rejection if there is no such caller. A seat lasts until the next of these calls.
  const protocol::CallerRights& named(const std::string& name);
  const protocol::CallerRights& with_token(const std::string& token);
  const protocol::CallerRights& at_end_of(int connection);

 private:
  const protocol::ServiceSpec& service_spec_;
  const SiblingProgram& worker_;
  protocol::CallerTable caller_table_;
  std::optional<std::pair<ino_t, int64_t>> version_;
};

// Throws if a peer on the Unix socket is in another network namespace, as every task is.
void refuse_tasks(int connection, int own_socket);

}  // namespace stockade::launcher

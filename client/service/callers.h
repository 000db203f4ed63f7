#pragma once

#include "client/context.h"
#include "policies/config.h"

namespace stockade::service {

// Somebody that the service knows, as config.toml has them now.
struct Principal {
  Allowance allowance;
  Context context;  // Their files are opened with this caller's ids.

  const std::string& name() const { return allowance.name; }
};

class Callers {
 public:
  explicit Callers(Context own) : own_(std::move(own)) { config(); }

  // Read again if the file has changed. While it is broken this throws, and nobody is known.
  const Config& config();

  // Each throws a Rejection if there is no such caller.
  Principal named(const std::string& name);
  Principal with_token(const std::string& token);
  Principal at_end_of(int connection);

 private:
  Context own_;
  Config config_;
  std::map<std::string, Caller> users_;  // Of each caller that has one.
  std::optional<std::pair<ino_t, int64_t>> version_;
};

// Throws if a peer on the Unix socket is in another network namespace, as every task is.
void refuse_tasks(int connection, int own_socket);

}  // namespace stockade::service

#pragma once

#include <string>
#include <utility>

#include "base/error.h"
#include "service/http_errors.h"

namespace stockade::service {

// A failure that the client is told of. Any other exception in the front closes the connection.
struct Rejection : Error {
  explicit Rejection(const Error& error) : Error(error), status(http_status(error.kind())) {}
  Rejection(ErrorKind kind, std::string reason, std::string cure = {})
      : Rejection(Error(kind, std::move(reason), std::move(cure))) {}
  // For a fault in the HTTP itself, which has a status of its own: 400, 408 or 431.
  Rejection(unsigned own_status, std::string reason, std::string cure = {})
      : Error(std::move(reason), std::move(cure)), status(own_status) {}

  unsigned status;
};

}  // namespace stockade::service

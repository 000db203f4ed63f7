#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/value.h"

// How an Error appears to a client of the service.
namespace stockade::service {

constexpr unsigned http_status(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kUnauthenticated:
      return 401;
    case ErrorKind::kForbidden:
      return 403;
    case ErrorKind::kNotFound:
      return 404;
    case ErrorKind::kConflict:
      return 409;
    case ErrorKind::kTooLarge:
      return 413;
    case ErrorKind::kBusy:
      return 429;
    case ErrorKind::kUnavailable:
      return 503;
    case ErrorKind::kInvalid:
      break;
  }
  return 422;
}

// Returns {"error": {"kind", "reason", "cure"}}, with `details` as further members of "error".
inline Value error_body(const Error& error, const Object& details = {}) {
  Object members = {{"kind", kind_name(error.kind())},
                    {"reason", as_utf8(error.what())},
                    {"cure", as_utf8(error.cure())}};
  members.insert(members.end(), details.begin(), details.end());
  return Object{{"error", members}};
}

}  // namespace stockade::service

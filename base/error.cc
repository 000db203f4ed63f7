#include "base/error.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace stockade {
namespace {

// Exhausted resources have the same cure wherever they strike.
const char* usual_cure(int code) {
  switch (code) {
    case EMFILE:
      return "raise the limit on open files (ulimit -n)";
    case ENOSPC:
    case EDQUOT:
      return "free some space on that file system";
    case ENOMEM:
      return "free some memory";
    default:
      return "";
  }
}

constexpr auto kKindNames =
    std::to_array<std::string_view>({"invalid", "not_found", "conflict", "unauthenticated",
                                     "forbidden", "too_large", "busy", "unavailable"});

}  // namespace

std::string_view kind_name(ErrorKind kind) {
  return kKindNames.at(static_cast<size_t>(kind));
}

ErrorKind kind_named(std::string_view name) {
  const auto found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return ErrorKind::kInvalid;
  return static_cast<ErrorKind>(found - kKindNames.begin());
}

Error Error::from_errno(int code, std::string_view action) {
  return Error(format("cannot {}: {}", action, strerrordesc_np(code)), usual_cure(code), code);
}

Error Error::at(std::string_view place) const {
  return Error(kind_, format("{}: {}", place, cause_), cure_, code_);
}

Error Error::with_cure(std::string cure) const {
  return Error(kind_, cause_, std::move(cure), code_);
}

Error Error::with_kind(ErrorKind kind) const {
  return Error(kind, cause_, cure_, code_);
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return Error(error.what());
  }
}

}  // namespace stockade

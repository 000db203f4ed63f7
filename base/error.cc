#include "base/error.h"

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

}  // namespace

Error Error::from_errno(int code, std::string_view action) {
  return Error(format("cannot {}: {}", action, strerrordesc_np(code)), usual_cure(code), code);
}

Error Error::at(std::string_view place) const {
  return Error(format("{}: {}", place, cause_), cure_, code_);
}

Error Error::with_cure(std::string cure) const {
  return Error(cause_, std::move(cure), code_);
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

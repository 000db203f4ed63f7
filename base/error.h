#pragma once

#include <cerrno>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "base/format.h"

namespace stockade {

// The category of a failure. Programs act on the kind and never on an error's text. The kind gives
// the HTTP status, the Python exception and the "kind" of an error in JSON.
enum class ErrorKind : uint8_t {
  kInvalid,          // The request is wrong, or cannot be carried out on this host.
  kNotFound,         // No task, file, image or revision has that name.
  kConflict,         // The state of a task or a workspace rules the request out for now.
  kUnauthenticated,  // The service does not know the caller.
  kForbidden,        // The caller may not do this.
  kTooLarge,         // An input is over its limit.
  kBusy,             // A queue is full. The same request may work later.
  kUnavailable,      // A program of Stockade's cannot be reached.
};

// Convert a kind to its name in JSON, such as "not_found", and back. An unknown name is kInvalid.
std::string_view kind_name(ErrorKind kind);
ErrorKind kind_named(std::string_view name);

// The cure for each limit of running rootless.
inline constexpr const char* kSetupCure = "run sudo stockade setup, once";

// A failure as the user should read it: its kind, what went wrong, and what to do about it.
class Error : public std::exception {
 public:
  // `cause` says what went wrong, and `cure` what the user can do about it. The kind is kInvalid.
  explicit Error(std::string cause, std::string cure = {}, int code = 0)
      : cause_(std::move(cause)), cure_(std::move(cure)), code_(code) {}
  Error(ErrorKind kind, std::string cause, std::string cure = {}, int code = 0)
      : cause_(std::move(cause)), cure_(std::move(cure)), code_(code), kind_(kind) {}

  // Returns the error "cannot ACTION: DESCRIPTION OF THE ERRNO".
  static Error from_errno(int code, std::string_view action);

  // Each of these returns a changed copy. at() puts "PLACE: " before the cause.
  [[nodiscard]] Error at(std::string_view place) const;
  [[nodiscard]] Error with_cure(std::string cure) const;
  [[nodiscard]] Error with_kind(ErrorKind kind) const;

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return cause_.c_str(); }
  const std::string& cure() const { return cure_; }
  int code() const { return code_; }  // An errno, or 0.

 private:
  std::string cause_;
  std::string cure_;
  int code_;
  ErrorKind kind_ = ErrorKind::kInvalid;
};

// Passes a system call's result through, or throws "cannot ACTION: ..." if it is negative.
template <typename Result, typename... Args>
Result check(Result result, fmt::format_string<const Args&...> action, const Args&... arguments) {
  if (result < 0) {
    const int code = errno;
    throw Error::from_errno(code, format_packed(action, fmt::make_format_args(arguments...)));
  }
  return result;
}

// Repeats a system call that a signal interrupted.
template <typename Call>
auto retry(Call call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

// Returns the exception being handled, as an Error. Call it only inside a catch block.
Error current_error();

}  // namespace stockade

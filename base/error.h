#pragma once

#include <cerrno>
#include <exception>
#include <string>
#include <string_view>

#include "base/format.h"

namespace stockade {

// A failure as the user should read it: what went wrong, where, and what to do about it.
class Error : public std::exception {
 public:
  explicit Error(std::string cause, std::string cure = {}, int code = 0)
      : cause_(std::move(cause)), cure_(std::move(cure)), code_(code) {}

  // "cannot ACTION: what `code` means".
  static Error from_errno(int code, std::string_view action);

  [[nodiscard]] Error at(std::string_view place) const;
  [[nodiscard]] Error with_cure(std::string cure) const;

  const char* what() const noexcept override { return cause_.c_str(); }
  const std::string& cure() const { return cure_; }
  int code() const { return code_; }  // An errno, or 0.

 private:
  std::string cause_;
  std::string cure_;
  int code_;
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

// The exception being handled, as an Error. Call it only inside a catch block.
Error current_error();

}  // namespace stockade

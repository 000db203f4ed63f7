#include "base/console.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "base/json.h"
#include "base/os/fd.h"
#include "base/text.h"

namespace stockade {
namespace {

std::atomic<bool> is_stdout_claimed = false;

}  // namespace

void tell(std::string_view news, std::string_view cure) {
  std::string text = format("stockade: {}\n", printable(news));
  if (!cure.empty()) text += format("  cure: {}\n", printable(cure));
  std::fputs(text.c_str(), stderr);  // If stderr is broken, there is nowhere to say so.
}

void tell(const Error& error) {
  tell(error.what(), error.cure());
}

void print(std::string_view text) {
  claim_stdout();
  write_all(STDOUT_FILENO, text);
}

void claim_stdout() {
  is_stdout_claimed = true;
}

// Every kind gives 125, because `run` exits as its command does and leaves only that code free.
// Code 1 is an answer ("no") and not a failure. A new kind must be added here to compile.
int exit_code_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalid:
    case ErrorKind::kNotFound:
    case ErrorKind::kConflict:
    case ErrorKind::kUnauthenticated:
    case ErrorKind::kForbidden:
    case ErrorKind::kTooLarge:
    case ErrorKind::kBusy:
    case ErrorKind::kUnavailable:
      break;
  }
  return 125;
}

int report_failure(const Error& error, bool as_json) {
  tell(error);
  if (as_json && !is_stdout_claimed) {
    const Value described =
        Object{{"kind", kind_name(error.kind())}, {"reason", error.what()}, {"cure", error.cure()}};
    try {
      print(to_indented_json(Object{{"error", described}}));
    } catch (const Error&) {
      return exit_code_for(error.kind());  // Stdout is closed, and stderr has the message.
    }
  }
  return exit_code_for(error.kind());
}

int report_rejection(const Error& error, bool as_json) {
  tell(error);
  if (as_json)
    print(to_indented_json(
        Object{{"valid", false}, {"reason", error.what()}, {"cure", error.cure()}}));
  return 1;
}

}  // namespace stockade

#pragma once

#include <string_view>

#include "base/error.h"

// What Stockade's commands write: messages on stderr, and reports on stdout.
namespace stockade {

// Writes "stockade: NEWS" on stderr, and the cure on a line of its own. Control characters are
// escaped, since many messages quote a task or a file.
void tell(std::string_view news, std::string_view cure = {});
void tell(const Error& error);

// Writes a report on stdout, and claims stdout.
void print(std::string_view text);

// Notes that stdout carries a report, a file or a task's output, so that report_failure() appends
// nothing to it. Code that writes to stdout without print() calls this first.
void claim_stdout();

// The exit code of a command that fails with an Error of that kind.
int exit_code_for(ErrorKind kind);

// Ends a command that has failed, and returns its exit code. The error is told on stderr. With
// `as_json`, {"error": {"kind", "reason", "cure"}} is printed too, unless stdout is claimed.
int report_failure(const Error& error, bool as_json);

// Ends a command whose answer is "no", because the policy, harness or patch that it was asked to
// judge is invalid. With `as_json`, it prints {"valid": false, "reason", "cure"}. Returns 1.
int report_rejection(const Error& error, bool as_json);

}  // namespace stockade

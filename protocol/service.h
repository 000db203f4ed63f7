#pragma once

#include <string_view>
#include "base/error.h"
#include "base/os/channel.h"

// What the privileged launcher, its workers and the unprivileged front say to each other.
// Descriptors are listed in brackets.
namespace stockade::protocol {

inline constexpr const char* kServiceProgram = "stockade-service";
inline constexpr size_t kMostCallsOfOne = 128;
inline constexpr std::string_view kCreateTask = "create_task";

// From the launcher, once: {hosts} [the Unix listener, a TCP one, a certificate, its key].
// With none of those, it speaks MCP on stdio.
inline constexpr std::string_view kServe = "serve";
inline constexpr std::string_view kReady = "ready";
// For each call, to the launcher: {operation, token, task} [a socket for the rest, a peer's
// connection]
inline constexpr std::string_view kCall = "call";
// On that socket. Any step may be answered with kRejected instead.
inline constexpr std::string_view kAdmitted = "admitted";    // {caller}
inline constexpr std::string_view kArguments = "arguments";  // {parameters, body} [an upload]
inline constexpr std::string_view kAnswer = "answer";        // {status, media} [the body]
inline constexpr std::string_view kRejected = "rejected";    // {status, reason, cure}

// An error, with the HTTP status that it is to have.
struct Rejection : Error {
  Rejection(unsigned http_status, const Error& error) : Error(error), status(http_status) {}
  Rejection(unsigned http_status, std::string reason, std::string cure = {})
      : Error(std::move(reason), std::move(cure)), status(http_status) {}

  void send_to(Channel& channel) const {
    channel.send(kRejected, {{"status", status}, {"reason", what()}, {"cure", cure()}});
  }

  unsigned status;
};

inline Rejection unknown_caller(const std::string& reason) {
  return {401, reason, "ask the operator, who has stockade token"};
}

inline Rejection no_such_caller(const std::string& name) {
  return unknown_caller(format("there is no caller {} any more", name));
}

inline Rejection unavailable() {
  return {503, "the service cannot take a call now", "the operator's log says why"};
}

}  // namespace stockade::protocol

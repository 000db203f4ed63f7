#pragma once

#include <string_view>

#include "base/address.h"
#include "base/os/sockets.h"

// What a supervisor and its gateway say to each other. Descriptors are listed in brackets.
namespace stockade::protocol::to_gateway {

// {policy, wiring, published} [orders, secrets, DNS, the published listeners, the task's]
inline constexpr std::string_view kServe = "serve";
inline constexpr std::string_view kDone = "done";  // Answers each call.

// Orders have a socket of their own.
inline constexpr std::string_view kAnswer = "answer";  // {question, granted, is_final, reason}
inline constexpr std::string_view kRevoke = "revoke";  // {target}
inline constexpr std::string_view kEndSetup = "end_setup";
inline constexpr std::string_view kDrain = "drain";  // Pass on what the task sent, then stop.
inline constexpr std::string_view kStop = "stop";

}  // namespace stockade::protocol::to_gateway

namespace stockade::protocol::from_gateway {

// Calls, for whose answer the gateway waits.
// Among the fields, "via" is where the task connected to, by which the audit knows the process.
inline constexpr std::string_view kRecord = "record";        // {event, fields}
inline constexpr std::string_view kAsk = "ask";              // {question, kind, target}
inline constexpr std::string_view kExhausted = "exhausted";  // {limit}
inline constexpr std::string_view kPrivate = "private";      // Answered with {was_opened}.
inline constexpr std::string_view kSockets = "sockets";      // {is_v4}: unconnected, in the task.

inline constexpr std::string_view kNote = "note";      // As kRecord, of what has happened already.
inline constexpr std::string_view kTrust = "trust";    // [all roots, the added ones, all for Java]
inline constexpr std::string_view kObeyed = "obeyed";  // {changed}, for each kRevoke and kEndSetup.

}  // namespace stockade::protocol::from_gateway

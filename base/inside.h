#pragma once

#include "base/os/sockets.h"

// The paths and addresses at which a sandboxed process finds Stockade's files and services.
namespace stockade::inside {

inline constexpr const char* kHarness = "/harness";
inline constexpr const char* kInput = "/run/stockade/input";
inline constexpr const char* kOutput = "/tmp/stockade-output";
inline constexpr const char* kAgentSettings = "/run/stockade/agent.json";
inline constexpr const char* kLinkVariable = "STOCKADE_LINK";  // The number of the loop's socket.
// Only a check has these.
inline constexpr const char* kChecks = "/checks";
inline constexpr const char* kCheckSettings = "/run/stockade/check.json";
inline constexpr const char* kCheckedOutput = "/run/stockade/output";
inline constexpr const char* kConversation = "/run/stockade/conversation.jsonl";

// Where the gateway listens inside a task. No task may bind a port so low, so it keeps all of its
// own.

inline constexpr SocketAddress kNameServer{kLoopback4, 53};
inline constexpr SocketAddress kTrap4{Address::v4(0x7f5300fe), 1};
inline constexpr SocketAddress kTrap6{kLoopback6, 1};
inline constexpr SocketAddress kOpenAiDoor{Address::v4(0x7f530001), 80};
inline constexpr SocketAddress kAnthropicDoor{Address::v4(0x7f530002), 80};

}  // namespace stockade::inside

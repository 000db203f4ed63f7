#pragma once

#include <string_view>

// What a harness finds inside its task, and what the built-in loop and its supervisor say to each
// other. Descriptors are listed in brackets.
namespace stockade::protocol {

// The built-in loop. A task whose command is this name gets the program, at this path.
inline constexpr const char* kAgentProgram = "stockade-agent";
inline constexpr const char* kAgentPath = "/run/stockade/stockade-agent";

inline constexpr int kCheckNeverBegan = 127;  // The exit code of the program that runs one.

inline constexpr size_t kLongestHarnessText = 1 << 20;  // An input, or an answer.

// Each is answered with kDone.
namespace from_loop {

inline constexpr std::string_view kBegin = "begin";    // Answered with {run} [conversation, replay]
inline constexpr std::string_view kRecord = "record";  // {entry}
inline constexpr std::string_view kInbox = "inbox";    // Answered with {entry}, or with nothing.
inline constexpr std::string_view kAsk = "ask";        // {target}; answered with {granted, reason}
inline constexpr std::string_view kPark = "park";      // {reason}; an empty one ends the wait.
inline constexpr std::string_view kFinish = "finish";  // {output}; answered with {accepted}
inline constexpr std::string_view kGiveUp = "give_up";  // {limit, reason, cure}

}  // namespace from_loop

namespace to_loop {

inline constexpr std::string_view kDone = "done";
inline constexpr std::string_view kWake = "wake";  // Unasked: there is a message for a parked loop.

}  // namespace to_loop

}  // namespace stockade::protocol

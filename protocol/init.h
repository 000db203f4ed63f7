#pragma once

#include <string_view>

// What the supervisor and init say to each other, in the order that they say it. Descriptors are
// listed in brackets. Init answers any failure with kFailedMessage.
namespace stockade::protocol::to_init {

inline constexpr std::string_view kMapped = "mapped";    // The id maps are written.
inline constexpr std::string_view kImage = "image";      // [the root], if the plan has one.
inline constexpr std::string_view kAttach = "attach";    // {target} [mount]
inline constexpr std::string_view kLink = "link";        // {target, destination}
inline constexpr std::string_view kPin = "pin";          // {target}
inline constexpr std::string_view kCover = "cover";      // {target}
inline constexpr std::string_view kPlace = "place";      // {targets} [a file to copy]
inline constexpr std::string_view kGo = "go";            // [v1 cgroups' tasks files]
inline constexpr std::string_view kSpawn = "spawn";      // [stdio that is no terminal, the command]
inline constexpr std::string_view kProceed = "proceed";  // {variables}, after kSetUp.
inline constexpr std::string_view kSignal = "signal";    // {number}

inline constexpr std::string_view kShepherd = "shepherd";  // [its socket]
inline constexpr std::string_view kPause = "pause";
inline constexpr std::string_view kUnpause = "unpause";
// Init sends SIGTERM to all. A shepherd kills its tree.
inline constexpr std::string_view kTerminate = "terminate";

}  // namespace stockade::protocol::to_init

namespace stockade::protocol::from_init {

inline constexpr std::string_view kListening = "listening";  // TaskSockets
// {landlock, parent, program} [listener, root, pty]
inline constexpr std::string_view kStarted = "started";
inline constexpr std::string_view kExecFailed = "exec_failed";  // {code}
// The set-up, or a command that rests, exited with 0 and left nothing.
inline constexpr std::string_view kSetUp = "set_up";
inline constexpr std::string_view kPaused = "paused";
inline constexpr std::string_view kStopped = "stopped";
inline constexpr std::string_view kExited = "exited";  // {code, signal}

}  // namespace stockade::protocol::from_init

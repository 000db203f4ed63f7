#pragma once

#include <string_view>

// All that a confined worker of the service can ask of its monitor. Descriptors are listed in
// brackets, and after the arrow is what comes with kDone. An id must be of a task of the worker's
// caller.
namespace stockade::protocol::to_monitor {

inline constexpr std::string_view kDone = "done";

// For the queue.
inline constexpr std::string_view kTaskId = "task_id";  // {key} -> {id}
// {key, created, digest} [the request] -> {is_new}
inline constexpr std::string_view kAccept = "accept";
inline constexpr std::string_view kWithdrawn = "withdrawn";  // {id}
inline constexpr std::string_view kWorkspace = "workspace";  // -> {path}, of an empty one

// For the state directory. Without a directory, a path is from its top.
inline constexpr std::string_view kOpen = "open";        // {path, flags} [directory] -> [the file]
inline constexpr std::string_view kMark = "mark";        // {name} [a file] -> {value}
inline constexpr std::string_view kReplace = "replace";  // {name} [directory, the bytes]
inline constexpr std::string_view kRemove = "remove";    // {name} [directory]
inline constexpr std::string_view kPublicKey = "public_key";  // -> {key}
// {digest, folder} -> {path}. If it is new, first comes kFill [an empty directory], for kDone.
inline constexpr std::string_view kImageFolder = "image_folder";
inline constexpr std::string_view kFill = "fill";

// For the operator's settings.
inline constexpr std::string_view kSetting = "setting";  // {path} -> [the file]
inline constexpr std::string_view kSecret = "secret";    // {command} -> {output}

// For tasks.
inline constexpr std::string_view kStart = "start";  // As request::kRun -> [the supervisor]
inline constexpr std::string_view kSweep = "sweep";  // {id}, of one whose claim is lost, or null
inline constexpr std::string_view kConnect = "connect";  // {id} -> [the supervisor]
inline constexpr std::string_view kFreeze = "freeze";    // {id} -> [the same, the layers]
inline constexpr std::string_view kFetch = "fetch";      // {id, path} -> {is_listing} [the bytes]
inline constexpr std::string_view kPut = "put";          // {id, path} [the bytes]
inline constexpr std::string_view kCopyUp = "copy_up";   // {id}, of an ended task
inline constexpr std::string_view kApplied = "applied";  // {id} [the paths]
inline constexpr std::string_view kRemoveTask = "remove_task";  // {id} -> {removed}, or null

}  // namespace stockade::protocol::to_monitor

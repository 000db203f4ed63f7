#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "engine/audit/trail.h"

// Findings in words, shared by the command line and the report's page. Every result is printable.
namespace stockade::engine {

std::string size_text(uint64_t bytes);                       // "1.5 MiB"
std::string seconds_text(int64_t nanoseconds);               // "0.250 s"
std::string counted(uint64_t count, std::string_view noun);  // "1 path", "2 paths"
std::string command_of(const Finding& program);              // Quoted for a shell.

// Returns one word for what happened, such as "denied" or "read".
std::string verb_of(const Finding& finding);
// Returns a remark to follow a file's path if another process may have used the file, or "".
std::string doubt_of(const Finding& file);
// Returns the subject and the details, to follow the verb.
std::string description_of(const Finding& finding);

// Says whether the audit is complete, and what it lacks. Completes "the audit is".
std::string completeness_of(const Trail& trail);

// The part of the sandbox's file system that a path lies in.
enum class Zone : uint8_t { kWorkspace, kGranted, kScratch, kSystem };

// Finds the zone of a path in one task's sandbox. The deepest mount that holds the path decides.
class Zones {
 public:
  explicit Zones(const store::Definition& definition);

  Zone of(const std::string& path) const;

 private:
  std::map<std::string, Zone> tops_;
};

}  // namespace stockade::engine

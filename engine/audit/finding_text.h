#pragma once

#include <string>

#include "engine/audit/trail.h"

// Findings in words, for the terminal and the page. All that comes back is printable.
namespace stockade::engine {

std::string size_text(uint64_t bytes);
std::string seconds_text(int64_t nanoseconds);
std::string counted(uint64_t count, std::string_view noun);
std::string command_of(const Finding& program);

// A word for what happened, and the rest.
std::string verb_of(const Finding& finding);
// What to add to a file's path if some of its use may have been another's; else nothing.
std::string doubt_of(const Finding& file);
std::string description_of(const Finding& finding);

// Says whether the audit is complete, and what it lacks. Completes "the audit is".
std::string completeness_of(const Trail& trail);

// Where in the task a path lies.
enum class Zone : uint8_t { kWorkspace, kGranted, kScratch, kSystem };

class Zones {
 public:
  explicit Zones(const store::Definition& definition);

  Zone of(const std::string& path) const;

 private:
  std::map<std::string, Zone> tops_;
};

}  // namespace stockade::engine

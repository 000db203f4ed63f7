#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policies/choice.h"

namespace stockade::protocol {

// A command line as `stockade` has parsed it. Only `stockade` knows the commands' options, so it
// hands this to stockade-lab and stockade-image when it becomes one of them.
struct CommandLine {
  std::string name;   // Of the command, such as "eval".
  std::string usage;  // What follows the name in the command's help.
  // The values of each option that was given, in order, by its long flag.
  std::map<std::string, std::vector<std::string>> options;
  policies::PolicyChoice policy;  // From --policy, and from the flags that set its keys.
  std::vector<std::string> operands;
  std::vector<std::string> command;  // The words after "--", if the command runs a program.
  bool json = false;
  bool quiet = false;

  bool has(const std::string& flag) const { return options.contains(flag); }
  std::vector<std::string> values(const std::string& flag) const;
  std::optional<std::string> value(const std::string& flag) const;  // The last one given.
};

// Replaces this process with another of Stockade's programs. `line` goes in a sealed memory file,
// whose descriptor's number is in the program's arguments. Returns only by throwing.
[[noreturn]] void hand_over(const CommandLine& line, const char* program);

// In that program: reads the command line and closes its descriptor. `arguments` lack the program's
// name. Throws if they did not come from hand_over().
CommandLine take_over(const std::vector<std::string>& arguments, const char* program);

}  // namespace stockade::protocol

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "protocol/command_line.h"

namespace stockade::cli {

struct Invocation;

// An entry in the table of commands: what a command takes, its help, and its function.
struct Subcommand {
  struct Option {
    std::string_view flag;         // Such as "--fresh", or "-j,--jobs".
    std::string_view placeholder;  // Stands for the value in help. Empty for a switch.
    std::string_view help;
  };
  // The headings of `stockade --help`, in order. Each has a dozen commands at most.
  enum class Group : uint8_t {
    kAgents,
    kDaily,
    kTasks,
    kNetwork,
    kEvidence,
    kPolicies,
    kHarnesses,
    kMeasuring,
    kHosting
  };
  static constexpr size_t kMany = SIZE_MAX;

  std::string_view name;
  std::string_view usage;                                 // What follows the name.
  std::string_view help;                                  // One line.
  int (*act)(const Invocation&, const engine::Context&);  // Returns the exit code.
  size_t least_operands = 0;
  size_t most_operands = 0;
  std::vector<Option> options;
  bool takes_policy = false;   // It takes --policy, and a flag for each policy key.
  bool takes_command = false;  // The words after "--" are a program to run.
  bool takes_text = false;     // Operands after the first are text, so "~/" in them is left alone.
  Group group = Group::kDaily;
  std::string_view example;  // One command line to a line. A test parses each.
};

// Returns every command, in the order in which --help lists each group.
std::span<const Subcommand> subcommands();

// A parsed command line, with the table's entry for its command.
struct Invocation : protocol::CommandLine {
  const Subcommand* subcommand = nullptr;  // Null in stockade-image, and for help or the version.
  std::string text_to_show;                // Help or the version, in place of a command.

  // Expands "~/" in paths where the shell has not: in quotes, or after "=".
  void expand_home(const Caller& caller);
};

// Parses the words that follow the program's name. Throws at misuse, with a cure.
Invocation parse_command_line(std::vector<std::string> words);

// Returns the context of this process, for the store that has the task which the command names. Its
// notices go to stderr, less those that --quiet drops.
engine::Context context_for(const Invocation& invocation);

// For a command line that could not be parsed: whether it has --json, and the file of its --result.
bool asks_for_json(const std::vector<std::string>& words);
std::optional<std::string> find_result_file(const std::vector<std::string>& words);

}  // namespace stockade::cli

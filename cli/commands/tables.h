#pragma once

#include <vector>

#include "cli/invocation.h"

namespace stockade::cli {

// A command's function. It returns the exit code, or throws an Error for main() to report.
using Action = int(const Invocation&, const engine::Context&);
using Option = Subcommand::Option;
inline constexpr size_t kMany = Subcommand::kMany;

// Options that commands in several files share.
inline constexpr Option kResult{"--result", "FILE", "Write how it ended, as JSON"};
inline constexpr Option kLabel{"--label", "KEY[=VALUE]",
                               "Take the tasks that have this label; repeatable"};
inline constexpr Option kOutput{"-o,--output", "FILE", "By default, stdout"};
inline constexpr Option kReport{"-o,--report", "FILE",
                                "Write plots (.html) or a table (.csv, .jsonl); repeatable"};
inline constexpr Option kUnapproved{
    "--unapproved", "", "Give a harness only what needs no approval, and your own grants"};
inline constexpr Option kIgnored{"--ignored", "", "Include paths that git ignores"};
inline constexpr Option kProtected{"--protected", "", "Include paths that run code on the host"};

// Concatenates lists of commands.
std::vector<Subcommand> joined(std::initializer_list<std::vector<Subcommand>> lists);

// Each file of this folder defines some commands: their options, their help and their functions.
std::vector<Subcommand> agent_commands();
const Subcommand* users_agent_command(const std::string& name);  // Null if they have no such file.
std::vector<Subcommand> login_commands();
std::vector<Subcommand> run_commands();
std::vector<Subcommand> policy_commands();
std::vector<Subcommand> task_commands();
std::vector<Subcommand> task_file_commands();
std::vector<Subcommand> cleanup_commands();
std::vector<Subcommand> request_commands();
std::vector<Subcommand> evidence_commands();
std::vector<Subcommand> image_commands();
std::vector<Subcommand> review_commands();
std::vector<Subcommand> harness_commands();
std::vector<Subcommand> serve_commands();
std::vector<Subcommand> launcher_commands();
std::vector<Subcommand> lab_commands();

}  // namespace stockade::cli

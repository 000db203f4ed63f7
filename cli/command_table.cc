#include "cli/commands/tables.h"

namespace stockade::cli {

std::vector<Subcommand> joined(std::initializer_list<std::vector<Subcommand>> lists) {
  std::vector<Subcommand> all;
  for (const std::vector<Subcommand>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::span<const Subcommand> subcommands() {
  static const std::vector<Subcommand> all =
      joined({agent_commands(), login_commands(), run_commands(), task_commands(),
              task_file_commands(), review_commands(), cleanup_commands(), request_commands(),
              evidence_commands(), policy_commands(), harness_commands(), lab_commands(),
              launcher_commands(), serve_commands(), image_commands()});
  return all;
}

}  // namespace stockade::cli

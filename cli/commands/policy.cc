#include "cli/commands/policy_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_that_examine() {
  return {
      {"validate",
       "[OPTIONS] PATH...",
       "Check a policy or a harness",
       command::validate,
       0,
       kMany,
       {},
       true},
      {"digest",
       "[OPTIONS] PATH...",
       "Print the digest of a policy's or a harness's meaning",
       command::digest,
       0,
       kMany,
       {},
       true},
      {"why",
       "[OPTIONS] [METHOD] HOST|URL|PATH|SYSCALL",
       "Say which rule decides it, without running anything",
       command::why,
       1,
       2,
       {{"--method", "METHOD", "Of a request to a URL (default GET)"}},
       true},
      {"doctor", "", "Try each layer on this host, and say how to get the rest", command::doctor},
  };
}

}  // namespace

std::vector<Subcommand> policy_commands() {
  return joined({verbs_that_examine()});
}

}  // namespace stockade::cli

#include "cli/commands/harness_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_for_harnesses() {
  return {
      {"init",
       "[OPTIONS] [FOLDER]",
       "Make a harness to start from",
       command::init,
       0,
       1,
       {{"--provider", "NAME", "By default, the first of config.toml"},
        {"--model", "NAME", "By default, its first"},
        {"--describe", "TEXT", "Have that model build one that does this, from inside a sandbox"},
        {"--cost", "DOLLARS", "The most that it may spend on that (default 1)"},
        {"--confinement", "require|auto", "For its task"}}},
      {"approve",
       "[OPTIONS] HARNESS",
       "Let a harness, exactly as it is, have what it asks for",
       command::approve,
       1,
       1,
       {{"--digest", "SHA256", "Do not ask, if this is its digest"}}},
      {"approvals",
       "[withdraw DIGEST|NAME|HARNESS]",
       "List approvals, or withdraw one",
       command::approvals,
       0,
       2,
       {{"--withdraw", "DIGEST", "The same"}}},
      with_text({"send", "ID TEXT", "Give a harness's model a message, at its next turn",
                 command::send, 2, 2}),
  };
}

}  // namespace

std::vector<Subcommand> harness_commands() {
  return joined({verbs_for_harnesses()});
}

}  // namespace stockade::cli

#include "cli/commands/lab_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_that_build() {
  return {
      {"schema", "[agent|policy|acceptance|config|charter|case]",
       "Print the JSON Schema of every file, or of one", command::lab, 0, 1},
      {"catalog", "", "List the tools, checks, providers and policies that a harness can name",
       command::lab},
      with_text({"set",
                 "HARNESS PATH VALUE [PATH VALUE...]",
                 "Set values in a harness, such as agent.max_turns",
                 command::lab,
                 1,
                 kMany,
                 {{"--patch", "FILE", "A JSON Patch, in place of the values; - is stdin"}}}),
      with_text({"add", "HARNESS PATH VALUE", "Add to a list of a harness, or add a named table",
                 command::lab, 3, 3}),
      with_text({"remove", "HARNESS PATH [VALUE]",
                 "Remove a key of a harness, or an item of a list", command::lab, 2, 3}),
  };
}

std::vector<Option> options_of_experiments() {
  return {{"-j,--jobs", "COUNT", "Cases at once (default 4)"},
          {"--budget", "DOLLARS", "The most that all the cases may cost"},
          {"--budget-time", "DURATION", "Begin no case after this"},
          {"--fresh", "", "Begin anew, rather than resume"},
          kReport,
          {"--check", "COMMAND", "Judge each case by this too; repeatable"},
          {"--label", "KEY=VALUE", "A label for each task; repeatable"},
          kUnapproved};
}

std::vector<Subcommand> verbs_that_measure() {
  return {
      {"eval", "[OPTIONS] HARNESS DATASET",
       "Run a harness on each case of a JSON Lines or CSV file", command::lab, 2, 2,
       options_of_experiments(), true},
      {"compare", "[OPTIONS] HARNESS HARNESS|PROPOSAL [DATASET]",
       "Run two on the same cases, and test the difference", command::lab, 2, 3,
       options_of_experiments(), true},
      {"stats",
       "[HARNESS|NAME|EVALUATION|last]",
       "Show success, cost, time and failures by version",
       command::lab,
       0,
       1,
       {kReport}},
  };
}

std::vector<Subcommand> verbs_that_improve() {
  std::vector<Option> research_options = options_of_experiments();
  research_options.push_back(
      {"-y,--yes", "", "Apply the winner, if the charter's evidence is met"});
  return {
      {"propose",
       "[OPTIONS] HARNESS",
       "Put a change through the gate: yours, or a model's from measured failures",
       command::lab,
       1,
       1,
       {{"--patch", "FILE", "A JSON Patch; - is stdin"},
        {"--reason", "TEXT", "To keep with it"},
        {"--goal", "TEXT", "What the model is to aim for"},
        {"--provider", "NAME", "By default, the harness's"},
        {"--model", "NAME", "By default, the harness's"},
        {"--cost", "DOLLARS", "The most that the model may spend (default 1)"},
        {"--confinement", "require|auto", "For its task"}}},
      {"proposals", "[HARNESS] | show ID | apply ID [HARNESS] | revert ID [HARNESS]",
       "List, show, apply or revert proposals", command::lab, 0, 3},
      {"research", "[OPTIONS] HARNESS CHARTER",
       "Search for a better harness, and confirm it on sealed cases", command::lab, 2, 2,
       research_options, true},
  };
}

}  // namespace

std::vector<Subcommand> lab_commands() {
  return joined({verbs_that_build(), verbs_that_measure(), verbs_that_improve()});
}

}  // namespace stockade::cli

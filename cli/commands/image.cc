#include "cli/commands/image_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_for_images() {
  return {
      {"image",
       "ls [NAME...] | import PATH [NAME] | pull SOURCE [NAME] | commit ID NAME | rm NAME...",
       "Keep root file systems for tasks",
       command::image,
       1,
       kMany,
       {{"--name", "NAME", "In place of the last operand"},
        {"--max-size", "SIZE", "Refuse what unpacks to more (default 32GiB)"},
        {"--insecure", "", "Pull without TLS, or without verifying it"},
        {"-f,--force", "", "Remove one that stored tasks have"}}},
      {"pack",
       "HARNESS -o DIRECTORY|FILE.tar",
       "Write a harness and its runtime as an OCI image",
       command::image,
       1,
       1,
       {{"-o,--output", "PATH", "An OCI layout; with .tar, an archive of one"},
        {"--image", "NAME", "The image beneath; by default its policy's, or none"}}},
  };
}

}  // namespace

std::vector<Subcommand> image_commands() {
  return joined({verbs_for_images()});
}

}  // namespace stockade::cli

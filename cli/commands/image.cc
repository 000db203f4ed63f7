// The commands that keep images. They need libarchive, so cli/images/main.cc carries them out.

#include <vector>

#include "cli/commands/tables.h"
#include "cli/handover.h"

namespace stockade::cli {

std::vector<Subcommand> image_commands() {
  return {
      {.name = "image",
       .usage =
           "ls [NAME...] | import PATH [NAME] | pull SOURCE [NAME] | commit ID NAME | rm NAME...",
       .help = "Keep root file systems for tasks",
       .act = hand_over_to_image,
       .least_operands = 1,
       .most_operands = kMany,
       .options = {{"--name", "NAME", "In place of the last operand"},
                   {"--max-size", "SIZE", "Refuse what unpacks to more (default 32GiB)"},
                   {"--insecure", "", "Pull without TLS, or without verifying it"},
                   {"-f,--force", "", "Remove an image that stored tasks use"}},
       .group = Subcommand::Group::kHosting,
       .example = "stockade image pull debian:12\n"
                  "stockade image import root.tar tools\n"
                  "stockade image ls"},
      {.name = "pack",
       .usage = "HARNESS -o DIRECTORY|FILE.tar",
       .help = "Write a harness and its runtime as an OCI image",
       .act = hand_over_to_image,
       .least_operands = 1,
       .most_operands = 1,
       .options = {{"-o,--output", "PATH", "An OCI layout; with .tar, an archive of one"},
                   {"--image", "NAME", "The image beneath; by default its policy's, or none"}},
       .group = Subcommand::Group::kHarnesses,
       .example = "stockade pack ./fixer -o fixer.tar"},
  };
}

}  // namespace stockade::cli

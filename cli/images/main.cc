// stockade-image: carries out `stockade image` and `stockade pack`. An import also runs this
// program inside a sandbox, to unpack the archive.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "cli/handover.h"
#include "engine/images/archive/importing.h"
#include "engine/images/archive/pack.h"
#include "engine/images/archive/unpacker.h"
#include "engine/images/inventory.h"
#include "policies/units.h"
#include "store/result.h"

namespace stockade::cli {
namespace {

// Returns the operand after the verb, of a verb that may have a name for the image after that.
const std::string& source_operand(const Invocation& invocation, const char* usage) {
  if (invocation.operands.size() < 2 || invocation.operands.size() > 3)
    throw Error("there are too few operands, or too many", format("stockade image {}", usage));
  return invocation.operands[1];
}

std::vector<std::string> name_operands(const Invocation& invocation) {
  return {invocation.operands.begin() + 1, invocation.operands.end()};
}

engine::NewImage new_image(const Invocation& invocation) {
  engine::NewImage image{.name = invocation.value("--name")};
  if (invocation.operands.size() == 3) image.name = invocation.operands[2];
  if (const auto size = invocation.value("--max-size"))
    image.most_bytes = policies::parse_size(*size).value_or(INT64_MAX);
  return image;
}

int print_added(const Invocation& invocation, const engine::Context& context,
                const engine::AddedImage& image) {
  if (invocation.json) {
    print(to_indented_json(engine::describe_image(context, image.name, image.digest).to_value()));
    return 0;
  }
  if (!invocation.quiet) tell("it is the image " + image.name);
  print(format("sha256:{}\n", image.digest));
  return 0;
}

int image_import(const Invocation& invocation, const engine::Context& context) {
  engine::ImportRequest request{.source = source_operand(invocation, "import PATH [NAME]"),
                                .image = new_image(invocation)};
  if (request.source == "-") request.stream = STDIN_FILENO;
  return print_added(invocation, context, engine::import_image(context, request));
}

int image_pull(const Invocation& invocation, const engine::Context& context) {
  const engine::PullRequest request{.source = source_operand(invocation, "pull SOURCE [NAME]"),
                                    .is_insecure = invocation.has("--insecure"),
                                    .image = new_image(invocation)};
  return print_added(invocation, context, engine::pull_image(context, request));
}

int image_commit(const Invocation& invocation, const engine::Context& context) {
  const engine::CommitRequest request{.task = source_operand(invocation, "commit ID NAME"),
                                      .image = new_image(invocation)};
  return print_added(invocation, context, engine::commit_image(context, request));
}

int image_ls(const Invocation& invocation, const engine::Context& context) {
  const engine::ImageList list = engine::list_images(context, name_operands(invocation));
  if (invocation.json) {
    print(to_indented_json(list.to_value()));
    return 0;
  }
  for (const engine::ImageDescription& image : list.images) {
    print(format("{:<40} {:.12} {:>4} layers {:>8} MiB{}\n", image.name.value_or("-"), image.digest,
                 image.layers.size(), image.bytes >> 20, image.runs_rootless ? "  rootless" : ""));
  }
  return 0;
}

int image_rm(const Invocation& invocation, const engine::Context& context) {
  if (invocation.operands.size() < 2) throw Error("no image is named", "stockade image rm NAME...");
  const engine::RemoveImagesResult result = engine::remove_images(
      context, {.names = name_operands(invocation), .is_forced = invocation.has("--force")});
  for (const Error& failure : result.failures) tell(failure);
  if (invocation.json) print(to_indented_json(result.to_value()));
  return result.failures.empty() ? 0 : store::kExitNo;
}

int pack_command(const Invocation& invocation, const engine::Context& context) {
  const std::optional<std::string> output = invocation.value("--output");
  if (!output) throw Error("there is no place for the image", "give -o DIRECTORY, or -o FILE.tar");
  const engine::PackResult result = engine::pack_harness(
      context,
      {.harness = invocation.operands[0], .output = *output, .image = invocation.value("--image")});
  print(invocation.json ? to_indented_json(result.to_value()) : result.digest + "\n");
  return 0;
}

int image_or_pack(const Invocation& invocation, const engine::Context& context) {
  if (invocation.name == "pack") return pack_command(invocation, context);
  const std::string& verb = invocation.operands[0];
  if (verb == "ls") return image_ls(invocation, context);
  if (verb == "import") return image_import(invocation, context);
  if (verb == "pull") return image_pull(invocation, context);
  if (verb == "commit") return image_commit(invocation, context);
  if (verb == "rm") return image_rm(invocation, context);
  throw Error(format("there is no command image {}", verb), "use ls, import, pull, commit or rm");
}

}  // namespace

}  // namespace stockade::cli

int main(int argc, char** argv) {
  using namespace stockade;
  try {
    const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    if (!words.empty() && words[0] == engine::unpacker::kFlag)
      return engine::unpacker::run({words.begin() + 1, words.end()});
    return cli::run_handed_over(words, cli::image_or_pack);
  } catch (...) {
    return report_failure(current_error(), false);
  }
}

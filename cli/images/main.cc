// stockade-image: carries out `stockade image`, `pack` and `up`. An import also runs this
// program inside a sandbox, to unpack the archive.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/start_options.h"
#include "cli/handover.h"
#include "engine/images/archive/building.h"
#include "engine/images/archive/importing.h"
#include "engine/images/archive/member_images.h"
#include "engine/images/archive/pack.h"
#include "engine/images/archive/unpacker.h"
#include "engine/images/dockerfile/stage_planner.h"
#include "engine/images/inventory.h"
#include "engine/run/container_policy.h"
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

void show_output(std::string_view bytes) {
  write_all(STDERR_FILENO, bytes);
}

// A name with no value takes the caller's, if there is one.
std::map<std::string, std::string> assignments_in(const Invocation& invocation, const char* flag) {
  std::map<std::string, std::string> all;
  for (const std::string& word : invocation.values(flag)) {
    const auto [name, value] = engine::split_assignment(word);
    if (value || std::getenv(name.c_str()))
      all[name] = value.value_or(environment_variable(name.c_str()));
  }
  return all;
}

std::pair<std::string, std::string> read_secret(const std::string& options,
                                                const Caller& caller) try {
  std::map<std::string, std::string> given;
  for (const std::string_view option : split(options, ',')) {
    const auto [name, value] = engine::split_assignment(option);
    if (!value || !is_among(name, "id src source env type"))
      throw Error(format("{} is no option of it", name));
    given[name == "source" ? "src" : name] = *value;
  }
  const std::string id = given["id"];
  if (id.empty()) throw Error("it has no id");
  const AsCaller as_caller(caller);
  if (given.contains("src") && given["type"] != "env")
    return {id, read_file(AT_FDCWD, caller.expand(given["src"]), 1 << 20)};
  const std::string variable = given.contains("env")   ? given["env"]
                               : given.contains("src") ? given["src"]
                                                       : id;
  if (!std::getenv(variable.c_str())) throw Error(format("the variable {} is not set", variable));
  return {id, environment_variable(variable.c_str())};
} catch (const Error& error) {
  throw error.at("--secret").with_cure("write id=NAME,src=FILE or id=NAME,env=VARIABLE");
}

int image_build(const Invocation& invocation, const engine::Context& context) {
  engine::BuildRequest request{.folder = source_operand(invocation, "build CONTEXT NAME"),
                               .dockerfile = invocation.value("--file").value_or(""),
                               .name = new_image(invocation).name.value_or(""),
                               .arguments = assignments_in(invocation, "--build-arg"),
                               .target = invocation.value("--target").value_or(""),
                               .policy = engine::container_policy(context, invocation.policy, {}),
                               .uses_cache = !invocation.has("--no-cache"),
                               .pulling = invocation.has("--no-pull")
                                              ? engine::Pulling::kNever
                                              : engine::Pulling::kIfGranted};
  if (invocation.has("--dry-run")) {
    const engine::BuildResult listed = engine::list_build_steps(context, request);
    std::string text;
    for (const auto& step : listed.steps)
      text += printable(format("{}: {}", step.place, step.text)) + "\n";
    print(invocation.json ? to_indented_json(Object{{"steps", listed.steps_to_value()}}) : text);
    return 0;
  }
  if (request.name.empty())
    throw Error("the new image has no name", "stockade image build CONTEXT NAME");
  for (const std::string& secret : invocation.values("--secret"))
    request.secrets.insert(read_secret(secret, context.caller));
  if (!invocation.quiet) request.on_output = show_output;
  const engine::BuildResult built = engine::build_image(context, request);
  if (!invocation.json) return print_added(invocation, context, built.image);
  Value described =
      engine::describe_image(context, built.image.name, built.image.digest).to_value();
  described.add("steps", built.steps_to_value());
  print(to_indented_json(described));
  return 0;
}

int up_command(const Invocation& invocation, const engine::Context& context) {
  const std::vector<std::string> profiles = invocation.values("--profile");
  const engine::UpRequest request{.files = invocation.values("--file"),
                                  .name = invocation.value("--name"),
                                  .profiles = {profiles.begin(), profiles.end()},
                                  .env_file = invocation.value("--env-file"),
                                  .variables = assignments_in(invocation, "--set"),
                                  .policy = invocation.policy,
                                  .labels = invocation.values("--label"),
                                  .is_trusted = invocation.has("--trust"),
                                  .idles = invocation.has("--idle"),
                                  .may_pull = !invocation.has("--no-pull"),
                                  .tied_to = tied_process(invocation)};
  if (invocation.has("--dry-run")) {
    print(to_indented_json(engine::GroupPlan::of(context, request).to_value()));
    return 0;
  }
  const engine::UpResult group = engine::start_group(
      context, request,
      engine::image_finder_for(context, request,
                               invocation.quiet ? [](std::string_view) {} : show_output));
  print(invocation.json ? to_indented_json(group.to_value()) : group.name + "\n");
  return 0;
}

int image_prune(const Invocation& invocation, const engine::Context& context) {
  if (invocation.operands.size() > 1)
    throw Error("prune takes no name", "stockade image rm NAME...");
  const engine::RemoveImagesResult result = engine::prune_images(context);
  if (invocation.json) print(to_indented_json(result.to_value()));
  if (!invocation.json && !invocation.quiet)
    tell(format("removed {} steps of builds and unnamed images", result.removed.size()));
  return 0;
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
  if (invocation.name == "up") return up_command(invocation, context);
  const std::string& verb = invocation.operands[0];
  if (verb == "build") return image_build(invocation, context);
  for (const char* flag :
       {"--file", "--build-arg", "--target", "--secret", "--no-cache", "--no-pull", "--dry-run"}) {
    if (invocation.has(flag)) throw Error(format("{} is for image build", flag), "leave it off");
  }
  if (!invocation.policy.files.empty() || !invocation.policy.settings.empty())
    throw Error("a policy is for image build", "leave it off");
  if (verb == "prune") return image_prune(invocation, context);
  if (verb == "ls") return image_ls(invocation, context);
  if (verb == "import") return image_import(invocation, context);
  if (verb == "pull") return image_pull(invocation, context);
  if (verb == "commit") return image_commit(invocation, context);
  if (verb == "rm") return image_rm(invocation, context);
  throw Error(format("there is no command image {}", verb),
              "use ls, build, import, pull, commit, rm or prune");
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

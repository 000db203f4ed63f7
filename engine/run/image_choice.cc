#include "engine/run/image_choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "engine/images/image_store.h"
#include "engine/rootless_store.h"

namespace stockade::engine {
namespace {

const Value& setting(const Value& config, const char* key) {
  return config["config"].is_null() ? config["config"] : config["config"][key];
}

std::string without_nul(const std::string& text) {
  if (text.find('\0') != std::string::npos)
    throw Error("a setting of the image holds a NUL", "build it again");
  return text;
}

}  // namespace

std::string text_in(const Value& config, const char* key) {
  return setting(config, key).is_null() ? "" : without_nul(setting(config, key).text());
}

std::vector<std::string> texts_in(const Value& config, const char* key) {
  std::vector<std::string> texts =
      setting(config, key).is_null() ? std::vector<std::string>() : setting(config, key).texts();
  std::ranges::for_each(texts, without_nul);
  return texts;
}

void set_variable(Value& settings, const std::string& name, const std::string& value) {
  std::vector<std::string> all = texts_in(Object{{"config", settings}}, "Env");
  auto entry = std::ranges::find_if(
      all, [&](const std::string& one) { return one.starts_with(name + "="); });
  if (entry == all.end()) entry = all.emplace(all.end());
  *entry = format("{}={}", name, value);
  settings.set("Env", Value::list(all));
}

Image choose_image(const Context& context, const policies::Policy& policy,
                   const protocol::RunRequest& request, bool is_container) {
  const ImageStore image_store(context);
  const policies::FilePolicy& files = policy.files;
  const std::string digest =
      image_store.find(request.image ? "sha256:" + request.image->digest : files.image);
  const Value config = image_store.config(digest);
  Image image{files.image, digest, store::ids_of(store::image_stack(config, image_store.layers())),
              texts_in(config, "Env"), text_in(config, "User")};

  const store::ImageNode root = image_store.open(image.layers);
  image.account = image.account_of(
      policy.process.user,
      [&](const char* path) {
        const std::optional<store::ImageNode> file = root.find(path);
        return file && S_ISREG(file->status().st_mode) ? read_all(file->open().get()) : "";
      },
      is_container);

  // A task whose work is to be checked starts in its workspace, not in the image's WorkingDir.
  const bool has_workspace = files.mode != policies::WorkspaceMode::kNone;
  const bool wants_workspace = request.workspace_is_named || !files.image_folder.empty() ||
                               request.harness || !request.checks.empty();
  if (const std::string own = text_in(config, "WorkingDir");
      !own.empty() && !(has_workspace && wants_workspace))
    image.directory = normal_path("/" + own);
  if (request.image) image.directory = request.image->directory;
  if (has_workspace && !files.image_folder.empty())
    image.folder = context.broker->keep_image_folder(image_store.store(), digest,
                                                     files.image_folder, context.caller);
  return image;
}

std::vector<std::string> command_of_image(const Context& context, const std::string& name) {
  const Context holder = store_of_image(context, name);
  const ImageStore image_store(holder);
  const Value config = image_store.config(image_store.find(name));
  std::vector<std::string> command = texts_in(config, "Entrypoint");
  std::ranges::copy(texts_in(config, "Cmd"), std::back_inserter(command));
  return command;
}

}  // namespace stockade::engine

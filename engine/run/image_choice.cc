#include "engine/run/image_choice.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/images/image_store.h"

namespace stockade::engine {
namespace {

void copy_from_image(const ImageNode& from, int parent, const std::string& name,
                     const Caller& owner, int depth) {
  check_depth(depth, name);
  const struct stat& status = from.status();
  if (S_ISLNK(status.st_mode)) {
    check(symlinkat(read_link(from.fd(), "").c_str(), parent, name.c_str()), "copy {}", name);
  } else if (S_ISREG(status.st_mode)) {
    copy_bytes(from.open().get(), open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600).get());
  } else if (S_ISDIR(status.st_mode)) {
    const Fd made = depth == 0 ? duplicate(parent) : make_directory(parent, name, S_IRWXU);
    for (const std::string& inner : from.names()) {
      if (const std::optional<ImageNode> child = from.find(inner))
        copy_from_image(*child, made.get(), inner, owner, depth + 1);
    }
  } else {
    return;
  }
  const std::array<timespec, 2> times = {status.st_mtim, status.st_mtim};
  check(fchownat(parent, name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW), "own {}", name);
  if (!S_ISLNK(status.st_mode))
    check(fchmodat(parent, name.c_str(), status.st_mode & 0777, 0), "set the mode of {}", name);
  check(utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "date {}", name);
}

// Returns the path of a plain copy of an image's folder, which is made only once. The copy serves
// as a workspace like any other, with its diff, checks and hidden paths.
std::string plain_copy(const Context& context, const ImageStore& image_store, const Image& image,
                       const std::string& folder) {
  const auto fill = [&](int directory) {
    const std::optional<ImageNode> top = image_store.open(image.layers).find(folder);
    if (!top || !S_ISDIR(top->status().st_mode))
      throw Error(format("files.workspace: the image {} has no folder {}, or a link is on the way",
                         image.name, folder),
                  "name one by its real path");
    copy_from_image(*top, directory, ".", context.caller, 0);
  };
  return context.broker->keep_image_folder(image_store.store(), image.digest, folder,
                                           context.caller, fill);
}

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

Image choose_image(const Context& context, const policies::Policy& policy,
                   const protocol::RunRequest& request) {
  const ImageStore image_store(context);
  const policies::FilePolicy& files = policy.files;
  const std::string digest =
      image_store.find(request.image ? "sha256:" + request.image->digest : files.image);
  const Value config = image_store.config(digest);
  Image image{files.image, digest, store::ids_of(store::image_stack(config)),
              texts_in(config, "Env"), text_in(config, "User")};

  const ImageNode root = image_store.open(image.layers);
  image.account = image.account_of(policy.process.user, [&](const char* path) {
    const std::optional<ImageNode> file = root.find(path);
    return file && S_ISREG(file->status().st_mode) ? read_all(file->open().get()) : "";
  });

  // A task whose work is to be checked starts in its workspace, not in the image's WorkingDir.
  const bool has_workspace = files.mode != policies::WorkspaceMode::kNone;
  const bool wants_workspace = request.workspace_is_named || !files.image_folder.empty() ||
                               request.harness || !request.checks.empty();
  if (const std::string own = text_in(config, "WorkingDir");
      !own.empty() && !(has_workspace && wants_workspace))
    image.directory = normal_path("/" + own);
  if (request.image) image.directory = request.image->directory;
  if (has_workspace && !files.image_folder.empty())
    image.folder = plain_copy(context, image_store, image, files.image_folder);
  return image;
}

std::vector<std::string> command_of_image(const Context& context, const std::string& name) {
  const ImageStore image_store(context);
  const Value config = image_store.config(image_store.find(name));
  std::vector<std::string> command = texts_in(config, "Entrypoint");
  std::ranges::copy(texts_in(config, "Cmd"), std::back_inserter(command));
  return command;
}

}  // namespace stockade::engine

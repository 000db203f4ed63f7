#include "engine/images/archive/importing.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/json.h"
#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/os/process.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/images/archive/draft.h"
#include "engine/images/archive/tar_writer.h"
#include "engine/run/image_choice.h"
#include "engine/run/run_plan.h"
#include "engine/scratch_directory.h"
#include "engine/tasks/tasks.h"
#include "policies/units.h"
#include "store/files/task_stacks.h"

namespace stockade::engine {
namespace {

// Returns the name with its tag, or "" if no name was given.
std::string given_name(const NewImage& image) {
  return image.name ? ImageStore::full_name(*image.name) : "";
}

// An OCI layout often has only a tag for a name. The name of its file then supplies the rest.
std::string default_name(const std::string& source, const std::string& name_in_archive) {
  if (name_in_archive.find_first_of(":/") != std::string::npos) return name_in_archive;
  const std::string stem = base_name(source).substr(0, base_name(source).find('.'));
  return name_in_archive.empty() ? stem : stem + ":" + name_in_archive;
}

void copy_stream(int from, int to, uint64_t most_bytes) {
  std::array<char, 1 << 16> block;
  for (uint64_t total = 0, size = 0;
       (size = check(read(from, block.data(), block.size()), "read it")) > 0;) {
    total += size;
    if (total > most_bytes)
      throw Error(format("it is larger than {}", policies::spell_size(most_bytes)),
                  "raise --max-size");
    write_all(to, {block.data(), size});
  }
}

// Writes what a task changed in its image as the tar of one layer. If its workspace was a folder of
// the image, the changes there are in a layer of their own.
void write_changes_as_layer(const ImageStore& images, const store::TaskRecord& record, int layers,
                            int file) {
  const store::Definition definition = record.definition();
  TarWriter tar(file, definition.privileged);
  tar.has_dated_mount_points = definition.stacks.contains(store::kImageLayer);
  tar.add_layer(store::whole_view_of_image(record, layers), "");
  if (definition.has_image_folder() && !definition.roots.empty()) {
    const store::CopiedRoot& root = definition.roots[0];
    const store::ImageNode image = images.open(store::ids_of(
        store::image_stack(images.config(definition.image->digest), images.layers())));
    const std::string path = root.target.substr(1);
    for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
      tar.add_directory(path.substr(0, slash), image.find(path.substr(0, slash)).value().status());
    const struct stat top = image.find(path).value().status();
    tar.add_layer(store::view_of(record, layers, root.layer, root.hidden), path,
                  Owner{top.st_uid, top.st_gid});
  }
  tar.finish();
}

// Variables that were passed on from the caller are in no record, and so in no image.
Value with_settings_of(const store::Definition& definition, Value config) {
  const policies::ProcessPolicy process = inherited_policy(definition).process;
  const Image& image = definition.image.value();
  Value settings = config["config"].is_null() ? Value(Object{}) : config["config"];
  for (const auto& [name, value] : process.env) set_variable(settings, name, value);
  if (process.user != kOrdinaryUser) settings.set("User", process.user);
  const std::string folder =
      definition.has_image_folder() && !definition.roots.empty() ? definition.roots[0].target : "";
  const std::string start = !image.directory.empty()              ? image.directory
                            : definition.workspace_source.empty() ? image.account.home
                                                                  : folder;
  // A directory in the host's workspace is no part of the image.
  if (!folder.empty() ||
      (process.cwd != "." && (!start.empty() || is_among(process.cwd.substr(0, 1), "/ ~"))))
    settings.set("WorkingDir",
                 Caller{.home = image.account.home, .directory = start}.expand(process.cwd));
  config.set("config", std::move(settings));
  return config;
}

AddedImage keep_draft(const ImageDraft& draft, const std::string& config, const std::string& name) {
  const std::string full = ImageStore::full_name(name);
  return {full, draft.keep(config, full)};
}

}  // namespace

AddedImage import_image(const Context& context, const ImportRequest& request) {
  const std::string& source = request.source;
  const std::string name = given_name(request.image);
  const ImageStore images(context);
  ImageDraft draft(context, images, request.image.most_bytes);
  try {
    std::string path;
    Fd file;
    if (request.stream) {
      file = duplicate(*request.stream);
    } else {
      const AsCaller as_caller(context.caller);
      file = open_at(AT_FDCWD, source, O_RDONLY);
      path = real_path(context.caller.expand(source));
    }
    const mode_t type = status_of(file.get()).st_mode;
    // The sandbox can only be shown a file or a directory that has a path.
    if (path.empty() || !(S_ISREG(type) || S_ISDIR(type))) {
      path.clear();
      copy_stream(file.get(), draft.make_source().get(), request.image.most_bytes);
    }
    draft.unpack(path, name);
  } catch (const Error& error) {
    if (!error.cure().empty()) throw error.at(source);
    throw error.with_cure("name an OCI layout or a tar").at(source);
  }
  return keep_draft(draft, draft.config(),
                    name.empty() ? default_name(source, draft.name_in_archive()) : name);
}

AddedImage pull_image(const Context& context, const PullRequest& request) {
  const ImageStore images(context);
  std::string source = request.source;
  const bool has_transport =
      is_among(source.substr(0, source.find(':')), "docker-daemon containers-storage") ||
      source.starts_with("docker://");
  if (!has_transport) source = "docker://" + source;
  const std::string place =
      source.substr(std::min(source.size(), source.find_first_not_of('/', source.find(':') + 1)));
  const std::string name = ImageStore::full_name(request.image.name.value_or(place));
  // skopeo takes a tag or a digest, and Docker ignores the tag of a name that has both.
  const size_t at = source.find('@');
  const size_t tag = source.find(':', source.rfind('/', at));
  const std::string pinned = at == std::string::npos ? "" : source.substr(at + 1);
  if (tag < at && !pinned.empty()) source.erase(tag, at - tag);
  const std::string skopeo = find_on_host("skopeo", context.caller);
  if (skopeo.empty()) throw Error("pulling needs skopeo", "install it, or import an archive");

  const ScratchDirectory scratch(context);
  const bool is_insecure =
      request.is_insecure || place.starts_with("localhost:") || place.starts_with("127.0.0.1:");
  std::vector<std::string> variables;
  for (char** entry = environ; *entry; ++entry) variables.emplace_back(*entry);
  const Caller& caller = context.caller;
  const HostProgram copy{{skopeo, "copy", "--quiet", format("--src-tls-verify={}", !is_insecure),
                          "--", source, "oci:layout:pulled"},
                         variables,
                         scratch.path(),
                         caller.uid,
                         caller.gid,
                         caller.groups};
  if (copy.run().code != 0)
    throw Error("skopeo could not pull " + place,
                "check the name; for a private one, skopeo login");
  ImageDraft draft(context, images, request.image.most_bytes);
  draft.unpack(scratch.path() + "/layout", name);
  AddedImage added = keep_draft(draft, draft.config(), name);
  if (!pinned.empty()) images.give_alias(added.digest, pinned);
  return added;
}

AddedImage commit_image(const Context& context, const CommitRequest& request) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find_with_turn(request.task);
  const store::Definition definition = record.definition();
  if (!definition.image)
    throw Error(format("task {} has no image", record.id()), "run it with --image");
  const std::string name = given_name(request.image);
  if (name.empty()) throw Error("the new image has no name", "stockade image commit ID NAME");
  const ImageStore images(context);
  ImageDraft draft(context, images, request.image.most_bytes);
  const Value base = images.config(images.find("sha256:" + definition.image->digest));
  const Fd source = draft.make_source();
  // Unlocking enters a user namespace, from which this process could not start the unpacker.
  in_child([&] {
    context.broker->unlock_task_files();
    write_changes_as_layer(images, record, tasks.lock_layers(record).layers.get(), source.get());
    return Value();
  });
  return keep_draft(draft, to_json(with_settings_of(definition, draft.unpack_onto(base))), name);
}

}  // namespace stockade::engine

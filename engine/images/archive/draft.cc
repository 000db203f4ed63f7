#include "engine/images/archive/draft.h"

#include <unistd.h>

#include "base/json.h"
#include "base/os/process.h"
#include "base/path.h"
#include "engine/images/archive/unpacker.h"
#include "engine/run/image_choice.h"
#include "engine/run/launch.h"
#include "store/image_changes.h"

namespace stockade::engine {

ImageDraft::ImageDraft(const Context& context, const ImageStore& image_store, uint64_t most_bytes)
    : context_(context),
      image_store_(image_store),
      most_bytes_(most_bytes),
      held_(image_store.hold()),
      volumes_(image_store.store().directory("volumes")),
      unpacker_{.uid = getuid(), .gid = getgid(), .home = "/root", .directory = "/"} {
  context.broker->remove_tree(volumes_.get(), store::kImageDraftVolume);
}

ImageDraft::~ImageDraft() {
  try {
    context_.broker->remove_tree(volumes_.get(), store::kImageDraftVolume);
  } catch (const Error& error) {
    context_.warn(error);
  }
}

Fd ImageDraft::make_source() {
  return open_at(AT_FDCWD, scratch_.emplace(context_, unpacker_).path() + "/source",
                 O_WRONLY | O_CREAT | O_EXCL, 0600);
}

std::string ImageDraft::read(const char* name) const {
  const std::string path = join_path(store::kImageDraftVolume, name);
  return read_all(context_.broker->open_beneath(volumes_.get(), path, O_RDONLY | O_NONBLOCK).get());
}

void ImageDraft::unpack(const std::string& path, const std::string& wanted) {
  policies::Policy policy{.confinement = policies::Confinement::kAuto,
                          .limits = {.time = {}},
                          .process = {.user = "root"},
                          .audit = policies::AuditLevel::kBasic};
  policy.files = {.mode = policies::WorkspaceMode::kNone,
                  .read = {{sibling_program("stockade-image"), "/unpacker"},
                           {path.empty() ? scratch_.value().path() + "/source" : path, "/source"}},
                  .volumes = {{store::kImageDraftVolume, unpacker::kDraft}}};
  Context own = context_;
  own.caller = unpacker_;
  const store::Result result =
      run_trial(own, policy,
                {"/unpacker", unpacker::kFlag, "/source", std::to_string(most_bytes_), wanted,
                 context_.is_privileged() ? "0" : "1"});
  if (result.run_exit_code() != 0)
    throw Error("it could not be unpacked: " + result.reason, result.cure);
  const Value outcome = parse_json(read("outcome"), "the outcome");
  if (outcome["name"].is_null())
    throw Error(outcome["reason"].text(), outcome["cure"].text(), outcome["code"].as<int>());
  name_in_archive_ = outcome["name"].text();
  manifests_ = outcome["manifests"].texts();
}

Value ImageDraft::unpack_onto(Value config) {
  unpack({}, unpacker::kOneLayer);
  return ImageStore::with_layers(std::move(config),
                                 store::layer_digests_in(parse_json(this->config(), "a layer")));
}

std::string ImageDraft::config() const {
  return read("config");
}

std::string ImageDraft::keep(const std::string& config, const std::string& name) const {
  const Value settings = parse_json(config, "the image's configuration");
  // A setting of the wrong type is refused now, and not at every later run.
  for (const char* key : {"User", "WorkingDir"}) text_in(settings, key);
  for (const char* key : {"Env", "Entrypoint", "Cmd"}) texts_in(settings, key);

  std::string digest = context_.broker->keep_image_draft(image_store_.store(), config);
  if (!name.empty()) image_store_.give_name(digest, name);
  for (const std::string& manifest : manifests_) image_store_.give_alias(digest, manifest);
  return digest;
}

}  // namespace stockade::engine

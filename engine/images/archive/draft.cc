#include "engine/images/archive/draft.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <set>

#include "base/digest.h"
#include "base/json.h"
#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/images/archive/unpacker.h"
#include "engine/run/image_choice.h"
#include "engine/run/launch.h"

namespace stockade::engine {
namespace {

void mark_opaque(int directory) {
  check(setxattr(proc_path(directory).c_str(), ImageNode::kOpaqueMark, "y", 1, 0),
        "mark a directory of the image");
}

// Turns a tar's whiteout files into overlayfs's devices and marks, which the sandbox may not make.
void convert_whiteouts(int layer) {
  walk_tree(layer, [](const Entry& entry) {
    if (!entry.name.starts_with(kWhiteoutPrefix)) return;
    if (entry.path == kOpaqueName)
      throw Error("a layer hides the whole of those below it", "flatten the image");
    remove_tree(entry.parent, entry.name);
    const std::string gone = entry.name.substr(kWhiteoutPrefix.size());
    if (entry.name == kOpaqueName) return mark_opaque(entry.parent);
    if (gone.empty() || gone == "." || gone == "..")
      throw Error(format("the whiteout {} leaves the image's root", entry.path),
                  "do not trust the archive");
    if (const Fd again = descend(entry.parent, gone)) return mark_opaque(again.get());
    if (!gone.starts_with(kWhiteoutPrefix) && !status_at(entry.parent, gone))
      check(mknodat(entry.parent, gone.c_str(), S_IFCHR, 0), "make a whiteout");
  });
}

std::string read_plain_file(int directory, const char* name) {
  return read_all(open_beneath(directory, name, O_RDONLY | O_NONBLOCK).get());
}

}  // namespace

ImageDraft::ImageDraft(const Context& context, const ImageStore& image_store, uint64_t most_bytes)
    : context_(context),
      image_store_(image_store),
      most_bytes_(most_bytes),
      held_(image_store.hold()),
      volumes_(image_store.store().directory("volumes")) {
  remove_tree(volumes_.get(), ImageStore::kDraftVolume);
  directory_ = make_directory(volumes_.get(), ImageStore::kDraftVolume, 0755);
}

ImageDraft::~ImageDraft() {
  try {
    remove_tree(volumes_.get(), ImageStore::kDraftVolume);
  } catch (const Error& error) {
    context_.warn(error);
  }
}

Fd ImageDraft::make_source() const {
  return open_at(directory_.get(), "source", O_WRONLY | O_CREAT | O_EXCL, 0600);
}

void ImageDraft::unpack(const std::string& path, const std::string& wanted) {
  policies::Policy policy{.confinement = policies::Confinement::kAuto,
                          .limits = {.time = {}},
                          .process = {.user = "root"},
                          .audit = policies::AuditLevel::kBasic};
  policy.files = {.mode = policies::WorkspaceMode::kNone,
                  .read = {{sibling_program("stockade-image"), "/unpacker"}},
                  .volumes = {{ImageStore::kDraftVolume, unpacker::kDraft}}};
  if (!path.empty()) policy.files.read.insert({path, "/source"});
  // The unpacker runs as this process's user even under sudo, so that layers keep the image's ids.
  Context own = context_;
  own.caller = {.uid = geteuid(), .gid = getegid(), .home = "/root", .directory = "/"};
  const store::Result result =
      run_trial(own, policy,
                {"/unpacker", unpacker::kFlag,
                 path.empty() ? join_path(unpacker::kDraft, "source") : "/source",
                 std::to_string(most_bytes_), wanted, geteuid() == 0 ? "0" : "1"});
  if (result.run_exit_code() != 0)
    throw Error("it could not be unpacked: " + result.reason, result.cure);
  const Value outcome = parse_json(read_plain_file(directory_.get(), "outcome"), "the outcome");
  if (outcome["name"].is_null()) throw Error(outcome["reason"].text(), outcome["cure"].text());
  name_in_archive_ = outcome["name"].text();
}

std::string ImageDraft::config() const {
  return read_plain_file(directory_.get(), "config");
}

std::string ImageDraft::keep(const std::string& config, const std::string& name) const {
  const Value settings = parse_json(config, "the image's configuration");
  // A setting of the wrong type is refused now, and not at every later run.
  for (const char* key : {"User", "WorkingDir"}) text_in(settings, key);
  for (const char* key : {"Env", "Entrypoint", "Cmd"}) texts_in(settings, key);

  const store::LayerStore layers = image_store_.layers();
  const std::string holder = store::image_holder(sha256_hex(config));
  const Fd made = open_beneath(directory_.get(), "layers", O_RDONLY | O_DIRECTORY);
  std::set<std::string> fresh;
  for (const std::string& layer : store::layer_digests_in(settings)) {
    if (!layers.try_hold(layer, holder) && fresh.insert(layer).second)
      convert_whiteouts(open_beneath(made.get(), layer, O_PATH | O_DIRECTORY).get());
  }
  // After a crash, a layer that is stored under its digest must be whole.
  check(syncfs(made.get()), "sync the image");
  for (const std::string& layer : fresh) layers.adopt(made.get(), layer, layer, {holder});
  return image_store_.add(config, name);
}

}  // namespace stockade::engine

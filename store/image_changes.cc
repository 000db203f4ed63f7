#include "store/image_changes.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/image.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/system_paths.h"
#include "store/layers/image_layers.h"
#include "store/layers/image_node.h"

namespace stockade::store {
namespace {

void mark_opaque_in_image(int directory) {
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
    if (entry.name == kOpaqueName) return mark_opaque_in_image(entry.parent);
    if (gone.empty() || gone == "." || gone == "..")
      throw Error(format("the whiteout {} leaves the image's root", entry.path),
                  "do not trust the archive");
    if (const Fd again = descend(entry.parent, gone)) return mark_opaque_in_image(again.get());
    if (!gone.starts_with(kWhiteoutPrefix) && !status_at(entry.parent, gone))
      check(mknodat(entry.parent, gone.c_str(), S_IFCHR, 0), "make a whiteout");
  });
}

void hold_frame(const Store& store, const LayerStore& layers, const std::string& holder) {
  constexpr const char* kDraft = "new-frame";
  if (layers.try_hold(kFrameLayer, holder)) return;
  const Fd images = store.directory("images");
  const mode_t usual = umask(0);
  remove_tree(images.get(), kDraft);
  const Fd frame = make_directory(images.get(), kDraft, 0755);
  for (const char* name : {"dev", "etc", "proc", "run", "run/stockade", "sys"})
    make_directory(frame.get(), name, 0755);
  make_directory(frame.get(), "tmp", 01777);
  for (const auto& [path, text] : kNetworkFiles)
    create_file(frame.get(), format("etc/{}", path), text, 0644);
  umask(usual);
  sync_tree(frame.get());
  layers.adopt(images.get(), kDraft, kFrameLayer, {holder});
}

}  // namespace

std::string keep_image_draft(const Store& store, const std::string& config) {
  migrate_image_layers(store.path());
  const LayerStore layers(store.path());
  std::string digest = sha256_hex(config);
  const std::string holder = image_holder(digest);
  const Value settings = parse_json(config, "the configuration");
  const std::vector<std::string> ids = new_layer_ids_in(settings);
  const Fd volume = descend(store.directory("volumes").get(), kImageDraftVolume);
  const Fd draft = volume ? open_at(volume.get(), ".", O_RDONLY) : Fd();
  if (draft) store.lock_exclusively(draft.get(), "the task that unpacks the image");
  const Fd made = draft ? open_beneath(draft.get(), "layers", O_RDONLY | O_DIRECTORY) : Fd();
  const size_t count = made ? std::min(ids.size(), list_directory(made.get()).size()) : 0;
  std::map<std::string, std::string> fresh;  // Names in the draft, by id.
  for (size_t index = 0; index < count; ++index) {
    const std::string& id = ids[ids.size() - count + index];
    if (layers.try_hold(id, holder)) continue;
    fresh[id] = std::to_string(index);
    convert_whiteouts(open_beneath(made.get(), fresh[id], O_PATH | O_DIRECTORY).get());
  }
  // After a crash, a layer that is stored under its id must be whole.
  if (!fresh.empty()) check(syncfs(made.get()), "sync the image");
  for (const auto& [id, name] : fresh) layers.adopt(made.get(), name, id, {holder});
  hold_frame(store, layers, holder);
  layers.hold(ids_of(image_stack(settings, layers)), holder);
  // On a journalling file system, syncing the configuration below syncs these holds too.
  const Fd configs = store.directory(Image::kConfigs);
  if (!status_at(configs.get(), digest)) replace_file_durably(configs.get(), digest, config);
  return digest;
}

void release_image_layers(const Store& store) {
  migrate_image_layers(store.path());
  std::set<std::string> holders;
  for (const std::string& digest : list_directory(store.directory(Image::kConfigs).get()))
    holders.insert(image_holder(digest));
  const Fd folders = store.directory("images/folders");
  for (const std::string& digest : list_directory(folders.get())) {
    if (holders.contains(image_holder(digest))) continue;
    // A crash must not leave half of a folder under its name.
    remove_tree(folders.get(), ".old");
    if (digest == ".old") continue;
    check(renameat(folders.get(), digest.c_str(), folders.get(), ".old"), "remove an image");
    remove_tree(folders.get(), ".old");
  }
  LayerStore(store.path()).sweep([&](const std::string&, const std::string& holder) {
    return !holder.starts_with(kImageHolderPrefix) || holders.contains(holder);
  });
}

}  // namespace stockade::store

#include "store/layers/image_layers.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/digest.h"
#include "base/error.h"
#include "base/image.h"
#include "base/json.h"
#include "base/os/bounded_wait.h"
#include "base/path.h"
#include "store/layers/entry_copier.h"

namespace stockade::store {
namespace {

constexpr const char* kMarkedFile = "marked";  // In a layer's directory.

Layers stack_of_stored_image(const std::string& state, const std::string& digest) {
  return image_stack(
      parse_json(read_file(AT_FDCWD, format("{}/{}/{}", state, Image::kConfigs, digest)),
                 "the image's configuration"),
      LayerStore(state));
}

// Returns the names under which the stored images are to hold each layer.
std::map<std::string, std::vector<std::string>> image_holders_by_layer(const std::string& state) {
  std::map<std::string, std::vector<std::string>> holders;
  const Fd configs = open_if_present(AT_FDCWD, join_path(state, Image::kConfigs), O_PATH);
  if (!configs) return holders;
  for (const std::string& digest : list_directory(configs.get())) {
    if (!from_hex(digest)) continue;
    try {
      for (const Layer& layer : stack_of_stored_image(state, digest))
        holders[layer.id].push_back(image_holder(digest));
    } catch (const Error& error) {
      // An image that is damaged, or has just been removed, must not keep the others from use.
      if (error.code() != 0 && error.code() != ENOENT) throw;
    }
  }
  return holders;
}

}  // namespace

std::string image_holder(const std::string& digest) {
  return format("{}{}", kImageHolderPrefix, digest);
}

bool is_held_by_an_image(const LayerStore& store, const std::string& id) {
  return std::ranges::any_of(store.holders(id), [](const std::string& holder) {
    return holder.starts_with(kImageHolderPrefix);
  });
}

std::vector<std::string> layer_digests_in(const Value& config) {
  constexpr std::string_view kAlgorithm = "sha256:";
  const Value& listed = config["rootfs"]["diff_ids"];
  std::vector<std::string> layers = listed.is_null() ? std::vector<std::string>() : listed.texts();
  if (layers.size() > Image::kMostLayers)
    throw Error(format("the image has {} layers", layers.size()),
                format("give it at most {}", Image::kMostLayers));
  for (std::string& layer : layers) {
    if (!layer.starts_with(kAlgorithm) || layer.size() != kAlgorithm.size() + 64 ||
        !from_hex(layer.substr(kAlgorithm.size())))
      throw Error(format("\"{}\" is no SHA-256", layer), "build the image again");
    layer.erase(0, kAlgorithm.size());
  }
  return layers;
}

std::vector<std::string> new_layer_ids_in(const Value& config) {
  std::vector<std::string> ids = layer_digests_in(config);
  std::string beneath;
  for (std::string& id : ids) beneath = id = sha256_hex(format("{} {}", beneath, id));
  return ids;
}

Layers image_stack(const Value& config, const LayerStore& store) {
  Layers stack = {{kFrameLayer}};
  const std::vector<std::string> digests = layer_digests_in(config);
  const std::vector<std::string> ids = new_layer_ids_in(config);
  for (size_t index = ids.size(); index-- > 0;) {
    const std::string& id = store.has_tree(ids[index]) ? ids[index] : digests[index];
    // The kernel refuses an overlay that has the same layer twice.
    if (std::ranges::count(stack, id, &Layer::id) == 0) stack.push_back({id});
  }
  return stack;
}

void add_trusted_marks(const LayerStore& store, const Layers& layers) {
  const Fd all = store.directory();
  for (const Layer& layer : layers) {
    const std::string done = join_path(layer.id, kMarkedFile);
    if (status_at(all.get(), done)) continue;
    bool has_marks = false;
    walk_tree(store.open({layer}).at(0).get(), [&](const Entry& entry) {
      if (!S_ISDIR(entry.status.st_mode)) return;
      const Fd directory = open_beneath(entry.parent, entry.name, O_RDONLY | O_DIRECTORY);
      if (!FileAccess::direct().read_xattr(directory.get(), mark_name(Marks::kUser, "opaque")))
        return;
      mark_opaque(directory.get(), Marks::kTrusted);
      has_marks = true;
    });
    if (has_marks) check(syncfs(open_at(all.get(), ".", O_RDONLY).get()), "sync the image");
    open_at(all.get(), done, O_WRONLY | O_CREAT, S_IRUSR);
  }
}

Layers hold_image_layers(const std::string& state, const std::string& digest,
                         const std::string& holder) {
  migrate_image_layers(state);
  Layers stack = stack_of_stored_image(state, digest);
  if (!holder.empty()) LayerStore(state).hold(ids_of(stack), holder);
  return stack;
}

void migrate_image_layers(const std::string& state) {
  const std::string path = join_path(state, "images/layers");
  const Fd old = open_if_present(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!old) return;
  lock_or_give_up(old.get(), LOCK_EX, "another command that moves the images' layers", {},
                  kImageWaitLimits);
  if (status_of(old.get()).st_nlink == 0) return;
  const auto holders = image_holders_by_layer(state);
  // Unused layers go first, so that `image rm` makes room on a full disk.
  for (const std::string& name : list_directory(old.get())) {
    if (!holders.contains(name)) remove_tree(old.get(), name);
  }
  for (const std::string& name : list_directory(old.get()))
    LayerStore(state).adopt(old.get(), name, name, holders.at(name));
  remove_tree(AT_FDCWD, path);
}

}  // namespace stockade::store

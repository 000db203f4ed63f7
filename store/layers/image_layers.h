#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "store/layers/layer_store.h"

// An image's part of the layer store. How a layer unpacks depends on those beneath it, so its id is
// a hash of their digests and its own. A layer that an earlier Stockade unpacked has its digest for
// an id. Digests here lack "sha256:".
namespace stockade::store {

// The layer above every image. It holds the sandbox's mount points and the network's files.
inline constexpr const char* kFrameLayer = "frame";

// An image holds its layers under this prefix and its digest.
inline constexpr std::string_view kImageHolderPrefix = "image-";
std::string image_holder(const std::string& digest);
bool is_held_by_an_image(const LayerStore& store, const std::string& id);

// Returns the digests of a configuration's layers, the lowest first. Throws if one is malformed.
std::vector<std::string> layer_digests_in(const Value& config);
// Returns the layers that a task sees of that image, the frame included.
Layers image_stack(const Value& config, const LayerStore& store);
// Returns the id that each layer of the configuration gets when it is unpacked, the lowest first.
std::vector<std::string> new_layer_ids_in(const Value& config);

// Gives each opaque directory of these layers the mark that root's overlays read. Needs root.
void add_trusted_marks(const LayerStore& store, const Layers& layers);

// Returns the layers of a stored image, which `holder` then holds unless it is empty. Throws an
// error with the code ENOENT if the image has been removed.
Layers hold_image_layers(const std::string& state, const std::string& digest,
                         const std::string& holder);

// Moves the layers that format 1 kept in images/layers into the layer store, by renames. Call it
// before reading an image's layers. If it is cut short, the next call goes on.
void migrate_image_layers(const std::string& state);

}  // namespace stockade::store

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"
#include "engine/context.h"

namespace stockade::engine {

struct ImageDescription {
  std::optional<std::string> name;  // An image loses its name when another image takes it.
  std::string digest;               // Without "sha256:", as are the layers.
  std::vector<std::string> layers;  // The lowest first.
  uint64_t bytes = 0;               // On disk, with the layers that other images share.
  Value settings;                   // The "config" of its configuration: Env, User and so on.
  bool runs_rootless = false;       // It was stored before the caller was admitted.

  Value to_value() const;
};

ImageDescription describe_image(const Context& context, std::optional<std::string> name,
                                const std::string& digest);

struct ImageList {
  std::vector<ImageDescription> images;  // Sorted by name, with an entry for each name.

  Value to_value() const;
};

// Describes the named images, or with no names every image.
ImageList list_images(const Context& context, const std::vector<std::string>& names);

struct RemoveImagesRequest {
  std::vector<std::string> names;
  bool is_forced = false;  // Also removes an image that ended tasks use.
};

struct RemoveImagesResult {
  std::vector<std::string> removed;
  std::vector<Error> failures;  // One of kind kConflict for each image that is in use.

  Value to_value() const;
};

// Removes the images, and then the layers that nothing uses. If an image has other names, only the
// given name is removed. Throws kNotFound at a name that matches no image.
RemoveImagesResult remove_images(const Context& context, const RemoveImagesRequest& request);
// Removes the cache of builds, and each image that has no name and that no stored task uses.
RemoveImagesResult prune_images(const Context& context);

}  // namespace stockade::engine

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/context.h"
#include "engine/images/archive/draft.h"
#include "engine/images/archive/tar_writer.h"
#include "engine/images/image_store.h"

namespace stockade::engine {

// The files of an image at one point of a build.
struct BuiltFiles {
  Value config;        // Only its layers count.
  std::string digest;  // Of a stored image with those layers. Empty if there is no layer yet.

  static BuiltFiles empty();
  std::string identity() const;  // The same for the same layers.
};

// The results of builds' steps. Each is an image that has no name, and the step's key for an alias.
class StepCache {
 public:
  explicit StepCache(const Context& context) : context_(context), images_(context) {}

  const ImageStore& images() const { return images_; }
  std::optional<BuiltFiles> find(const std::vector<std::string>& keys) const;
  void set(const std::string& key, const std::string& digest) const;  // With "", it finds nothing.
  // Keeps other builds from making the same step, or using the same thing, until it is closed.
  Fd hold(const std::string& key) const;
  // Stores the layer that `fill` writes on top of `parent`. `task` made it, if it is not empty.
  BuiltFiles add(const BuiltFiles& parent, const std::string& task,
                 const std::function<void(TarWriter&)>& fill) const;
  // Stores what an archive holds as the only layer of an image.
  BuiltFiles add_archive(int archive) const;

 private:
  BuiltFiles keep(ImageDraft& draft, const BuiltFiles& parent, const std::string& task) const;

  const Context& context_;
  ImageStore images_;
};

}  // namespace stockade::engine

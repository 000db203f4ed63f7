#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "engine/context.h"
#include "engine/images/image_store.h"
#include "engine/scratch_directory.h"

namespace stockade::engine {

// An image that is being unpacked. It holds the image store's lock while it lives, and the
// destructor removes whatever keep() has not stored.
class ImageDraft {
 public:
  ImageDraft(const Context& context, const ImageStore& image_store, uint64_t most_bytes);
  ImageDraft(const ImageDraft&) = delete;
  ImageDraft& operator=(const ImageDraft&) = delete;
  ~ImageDraft();

  // Creates a file to be filled with an archive that has no path, such as one from a pipe.
  Fd make_source();
  // Unpacks `path` in a sandbox, or if it is empty, the file of make_source(). If the archive holds
  // several images, `wanted` names the one to take.
  void unpack(const std::string& path, const std::string& wanted);

  // Unpacks the file of make_source() as one layer, and returns `config` with that on top.
  Value unpack_onto(Value config);

  // The rest are for after unpack().
  const std::string& name_in_archive() const { return name_in_archive_; }   // May be empty.
  const std::vector<std::string>& manifests() const { return manifests_; }  // With "sha256:".
  std::string config() const;
  // Moves the new layers into the store, and adds `config` under `name`, unless that is empty.
  // Returns the digest. Without unpack(), it adds a configuration whose layers are stored already.
  std::string keep(const std::string& config, const std::string& name) const;

 private:
  std::string read(const char* name) const;

  const Context& context_;
  const ImageStore& image_store_;
  uint64_t most_bytes_;
  Fd held_;
  Fd volumes_;
  Caller unpacker_;
  std::optional<ScratchDirectory> scratch_;  // Holds the file of make_source().
  std::string name_in_archive_;
  std::vector<std::string> manifests_;
};

}  // namespace stockade::engine

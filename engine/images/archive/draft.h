#pragma once

#include "engine/images/image_store.h"

namespace stockade::engine {

// An image on its way onto the shelf, which it holds meanwhile. What is not kept goes with it.
class Draft {
 public:
  Draft(const Context& context, const ImageStore& image_store, uint64_t most_bytes);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  // A file for an archive that has no path of its own.
  Fd make_source() const;
  // Unpacks that, or else `path`, in a sandbox. `wanted` picks among several images.
  void unpack(const std::string& path, const std::string& wanted);

  const std::string& own_name() const { return own_name_; }
  std::string config() const;
  // Puts its layers on the shelf, and `config` under that name. Returns the digest.
  std::string keep(const std::string& config, const std::string& name) const;

 private:
  const Context& context_;
  const ImageStore& image_store_;
  uint64_t most_bytes_;
  Fd held_;
  Fd volumes_;
  Fd directory_;
  std::string own_name_;
};

}  // namespace stockade::engine

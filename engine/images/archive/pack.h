#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "engine/context.h"

namespace stockade::engine {

struct PackRequest {
  std::string harness;  // The path of its folder.
  std::string output;   // A new or empty directory, or a file whose name ends in .tar.
  // The image beneath, or "none". By default it is the image of the harness's policy.
  std::optional<std::string> image;
};

struct PackResult {
  std::string digest;  // Of the image's manifest, with "sha256:".
  std::string harness_digest;

  Value to_value() const;
};

// Writes an OCI image that runs the harness on /workspace. The same inputs give the same bytes.
PackResult pack_harness(const Context& context, const PackRequest& request);

}  // namespace stockade::engine

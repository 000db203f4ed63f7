#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/context.h"

namespace stockade::engine {

// The three ways to add an image. Each unpacks in a sandbox, since an archive is not trusted, and
// stores either the whole image or nothing. An image that had the name loses it.

struct NewImage {
  std::optional<std::string> name;
  uint64_t most_bytes = uint64_t{32} << 30;  // An image that unpacks to more is refused.
};

struct AddedImage {
  std::string name;    // With its tag.
  std::string digest;  // Without "sha256:".
};

struct ImportRequest {
  std::string source;         // An OCI layout, or a tar of one, of `docker save` or of a root.
  std::optional<int> stream;  // If set, the tar is read from here, and `source` only names it.
  NewImage image;             // By default it is named as in the archive, or else after `source`.
};

AddedImage import_image(const Context& context, const ImportRequest& request);

struct PullRequest {
  std::string source;        // As for docker pull, or with one of skopeo's transports.
  bool is_insecure = false;  // Allows plain HTTP and unverified TLS, as localhost always does.
  NewImage image;            // By default it is named as `source`.
};

// Fetches the image with the caller's skopeo.
AddedImage pull_image(const Context& context, const PullRequest& request);

struct CommitRequest {
  std::string task;
  NewImage image;  // It needs a name.
};

// Makes an image of a task's image and the task's changes to it. A live task is frozen meanwhile.
AddedImage commit_image(const Context& context, const CommitRequest& request);

}  // namespace stockade::engine

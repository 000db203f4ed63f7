#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "engine/images/archive/importing.h"
#include "engine/images/dockerfile/build_plan.h"
#include "policies/policy.h"

namespace stockade::engine {

// When an image that a file names, and the store lacks, is pulled. A name with no host is of the
// default registry, which needs no grant.
enum class Pulling : uint8_t { kNever, kIfGranted, kAlways };

struct BuildRequest {
  std::string folder;      // The context.
  std::string dockerfile;  // Its path. By default the folder's Dockerfile or Containerfile.
  std::optional<std::string> text;  // In place of that file.
  std::string name;
  BuildVariables arguments;
  std::string target;
  std::map<std::string, std::string> secrets;
  policies::Policy policy;  // Of each RUN and each download. See container_policy().
  bool uses_cache = true;
  Pulling pulling = Pulling::kIfGranted;
  std::function<void(std::string_view)> on_output = [](std::string_view) {};  // Of the tasks.
};

struct BuildResult {
  struct Step {
    std::string place;  // FILE:LINE
    std::string text;
    bool was_cached = false;
    std::vector<std::string> tasks;
  };

  AddedImage image;
  std::vector<Step> steps;

  Value steps_to_value() const;
};

// Builds a Dockerfile, and names the image. Whatever the file has that is not supported is refused
// before any step runs. A notice announces each step.
BuildResult build_image(const Context& context, const BuildRequest& request);

// Lists the steps without pulling or running anything. An image that is missing counts as having no
// settings.
BuildResult list_build_steps(const Context& context, const BuildRequest& request);

// Returns the digest of a stored image, which is pulled first if need be.
std::string find_or_pull(const Context& context, const std::string& name, Pulling pulling,
                         const policies::NetworkPolicy& network);

}  // namespace stockade::engine

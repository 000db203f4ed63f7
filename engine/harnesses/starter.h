#pragma once

#include <string>

#include "base/folder.h"
#include "cli/invocation.h"
#include "engine/context.h"

namespace stockade::engine {

// The harness that init makes.
struct Starter {
  std::string path;
  Folder folder;
  std::string provider;
  std::string model;

  // Throws if there is a harness at its path.
  static Starter of(const cli::Invocation& invocation, const Context& context);
  void write(const Caller& caller) const;
};

}  // namespace stockade::engine

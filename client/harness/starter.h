#pragma once

#include <string>

#include "client/context.h"
#include "client/invocation.h"
#include "common/folder.h"

namespace stockade {

// The harness that init makes.
struct Starter {
  std::string path;
  Folder folder;
  std::string provider;
  std::string model;

  // Throws if there is a harness at its path.
  static Starter of(const Invocation& invocation, const Context& context);
  void write(const Caller& caller) const;
};

}  // namespace stockade

#pragma once

#include <optional>
#include <string>

#include "base/folder.h"
#include "base/value.h"
#include "engine/context.h"

namespace stockade::engine {

// Where to put a new harness, and which model it is to use.
struct InitRequest {
  std::optional<std::string> folder;    // By default, ./harness.
  std::optional<std::string> provider;  // By default, the first of config.toml.
  std::optional<std::string> model;     // By default, that provider's first.
};

// A small working harness for the user to edit.
struct Starter {
  std::string path;
  Folder folder;
  std::string provider;
  std::string model;

  // Creates the files at `path`, with the caller's rights. Throws if any of them exists.
  void write(const Caller& caller) const;
  Value to_value() const { return Object{{"path", path}}; }
};

// Makes the starter in memory. Throws if its folder holds a harness already.
Starter plan_starter(const Context& context, const InitRequest& request);
// Plans the starter and writes it.
Starter init_harness(const Context& context, const InitRequest& request);

}  // namespace stockade::engine

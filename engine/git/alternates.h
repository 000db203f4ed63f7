#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "policies/policy.h"
#include "store/definition.h"

namespace stockade::engine {

inline constexpr const char* kAlternatesFile = "objects/info/alternates";

// The other directories of objects that a repository names. A workspace's word widens no grant.
struct Alternates {
  std::vector<std::string> granted;  // The task may read these.
  std::vector<std::string> refused;

  // `text` is that of kAlternatesFile in the git directory `common`.
  static Alternates of(std::string_view text, const std::string& common,
                       const store::Definition& definition, const policies::FilePolicy& files);
};

// Returns those of an ended task's workspace that the task could not read.
std::vector<std::string> alternates_not_granted(const Context& context, const store::Result& task);

}  // namespace stockade::engine

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/folder.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::engine {

// What a reviewer needs to know of how one revision of a harness differs from another.
struct RevisionComparison {
  // A file that differs. It is unset in a revision that lacks it.
  struct Change {
    std::optional<Folder::File> before;
    std::optional<Folder::File> after;
  };

  std::optional<std::string> against;   // The digest of `before`.
  std::vector<std::string> new_asks;    // What only `after` needs approval for, a line each.
  std::map<std::string, Change> files;  // By path.

  Value to_value() const;
};

// With no `before`, all that `after` holds and asks for is new.
RevisionComparison compare_revisions(const Context& context,
                                     const std::optional<policies::Harness>& before,
                                     const policies::Harness& after);

}  // namespace stockade::engine

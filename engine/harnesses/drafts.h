#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/folder.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::engine {

// A harness that is being edited, kept in the state directory. It need not be valid, and cannot
// run.
struct Draft {
  std::string name;
  int64_t version = 0;  // How many times it has been written.
  std::string by;
  Object files;                         // Each file's text, by its path.
  std::vector<std::string> executable;  // Paths among `files`.

  // Throws unless the paths can be those of one folder.
  Folder folder() const;
  Value to_value() const;
};

std::vector<Draft> list_drafts(const Context& context);
std::optional<Draft> find_draft(const Context& context, const std::string& name);

// A draft to store in place of the one of its name.
struct WriteDraftRequest {
  Draft draft;  // Its version is that of the draft that it replaces, or 0 for the first.
  bool may_take_any_name = false;
};

// Returns the draft as stored. Throws kConflict if another edit came first, and kForbidden if the
// name is another's. A name belongs to the author of its draft, or else of its revisions.
Draft write_draft(const Context& context, const WriteDraftRequest& request);

// Keeps the draft as a revision, and returns that. Throws kConflict unless the draft has
// `expected_version`, and kInvalid if it is not a harness that could run.
policies::Harness save_draft(const Context& context, const Draft& draft, int64_t expected_version);

}  // namespace stockade::engine

#pragma once

#include <string>

#include "base/folder.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// Returns a harness's three files as one document, with the keys agent, policy and acceptance. The
// text of an instructions_file appears as agent.instructions. `name` is the folder's, for errors.
Value document_of(const Folder& folder, const std::string& name);

// Returns the harness with a JSON Patch applied to that document, keeping its files' comments.
// Nothing is written. Throws unless the result is a valid harness.
policies::Harness patched_harness(const Folder& folder, const Value& patch,
                                  const std::string& name);

// Returns the path of the instructions_file, if that is a .md or .txt file which is not executable
// and which nothing else in the folder mentions. Otherwise the file could also be code or a check's
// data, and the result is empty.
std::string prompt_file_of(const Folder& folder);

// Throws if this host would refuse to run `after` for a reason that does not apply to `before`.
void check_still_runs(const Folder& before, const policies::Harness& after,
                      const engine::Context& context);

// A harness's folder, read under a lock that keeps other commands from editing it meanwhile.
class LockedFolder {
 public:
  LockedFolder(const std::string& path, const engine::Context& context);

  const Folder& folder() const { return folder_; }
  // Replaces the files that differ. If one cannot be written, those already written are restored.
  void write(const Folder& changed) const;

 private:
  void write_file(const std::string& path, const std::string& bytes) const;

  const Caller& caller_;
  Fd directory_;
  Folder folder_;
};

}  // namespace stockade::lab

#pragma once

#include <string>

#include "base/folder.h"
#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// A harness's three files as one document, with the keys agent, policy and acceptance. The text of
// an instructions_file stands in it as agent.instructions. `name` is for errors.
Value document_of(const Folder& folder, const std::string& name);

// The harness with a JSON Patch applied to that document. Throws unless it is valid.
policies::Harness patched_harness(const Folder& folder, const Value& patch, const std::string& name);

// The instructions_file, if it is plainly prose and nothing else names it; otherwise empty.
std::string prompt_file_of(const Folder& folder);

// Throws what a run of `after` would be refused for on this host, and one of `before` would not.
void check_still_runs(const Folder& before, const policies::Harness& after,
                      const engine::Context& context);

// A harness's folder, which no other command changes while this lives.
class LockedFolder {
 public:
  LockedFolder(const std::string& path, const Caller& caller);

  const Folder& folder() const { return folder_; }
  // Replaces the files that differ. If one cannot be written, it puts back the others.
  void write(const Folder& changed) const;

 private:
  void write_file(const std::string& path, const std::string& bytes) const;

  const Caller& caller_;
  Fd directory_;
  Folder folder_;
};

}  // namespace stockade::lab

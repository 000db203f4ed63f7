#pragma once

#include <optional>
#include <string>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// The proposals in the state directory. A proposal is a change to a harness that has passed the
// gate. It holds each changed file before and after, so that it can be applied and reverted.
class Proposals {
 public:
  explicit Proposals(const engine::Context& context);

  // Stores a proposal for the harness at `path`, and returns it. Throws if the gate refuses the
  // change. The members of `more`, such as the patch and the reason, are stored too.
  Value add(const policies::Harness& baseline, const policies::Harness& candidate,
            const std::string& path, Object more) const;
  Value::Array all() const;  // Oldest first.
  // Finds a proposal by its id, a prefix of that, or "last". "last" is the newest one that was made
  // from the working directory, or whose harness holds that directory. If there is none, and
  // `only_reads` is set, it is the newest of all.
  Value find(const std::string& id, bool only_reads = true) const;

  // Changes the harness at `path`, by default the one that the proposal was made for. Returns the
  // proposal with its new status. Throws if the harness has changed since.
  Value apply_or_revert(Value proposal, bool is_revert,
                        const std::optional<std::string>& path) const;

 private:
  void save(const Value& proposal) const;

  const engine::Context& context_;
  Fd directory_;
};

// Returns a copy of the harness with the proposal applied. `name` is the harness's, for errors.
policies::Harness applied_to(const policies::Harness& harness, const Value& proposal,
                             const std::string& name);

// Returns the proposal as commands report it, without its copies of files.
Value shown(const Value& proposal);
// Returns each changed field with its old and new values, in the manner of a diff.
std::string changes_text(const Value& proposal);

}  // namespace stockade::lab

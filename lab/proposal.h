#pragma once

#include <optional>
#include <string>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// Changes to harnesses that have passed the gate, as they are kept in the state directory.
class Proposals {
 public:
  explicit Proposals(const engine::Context& context);

  // Throws what the gate refuses. `more` is kept with it: its patch, its reason, its evidence.
  Value add(const policies::Harness& baseline, const policies::Harness& candidate,
            const std::string& path, Object more) const;
  Value::Array all() const;  // Oldest first.
  // By its id, the start of that, or "last": the newest that was made from the working directory,
  // or whose harness holds it. Failing that, only a command that just reads takes the newest of
  // all.
  Value find(const std::string& id, bool only_reads = true) const;

  // With no `path`, in the folder that it was made for. Returns it with its new status. Throws
  // if the harness has changed since.
  Value apply_or_revert(Value proposal, bool is_revert, const std::optional<std::string>& path) const;

 private:
  void save(const Value& proposal) const;

  const engine::Context& context_;
  Fd directory_;
};

// A copy of the harness with the proposal in it. `name` is for errors.
policies::Harness applied_to(const policies::Harness& harness, const Value& proposal,
                             const std::string& name);

// Without the copies of files, which are of no use to a reader.
Value shown(const Value& proposal);
std::string changes_text(const Value& proposal);

}  // namespace stockade::lab

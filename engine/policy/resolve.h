#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "base/os/caller.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "policies/choice.h"
#include "policies/policy.h"

namespace stockade::engine {

// Returns `base` with the choice laid over it. With no file and no `base`, the shipped default is
// the base. Files are read with the caller's ids. Throws if the result is not a valid policy.
policies::Policy resolve_policy(const policies::PolicyChoice& choice, const Caller& caller,
                                const std::optional<policies::Policy>& base = {});

// OLD BEGIN
template <typename Old>
policies::PolicyChoice old_choice(const Old& old) {
  if constexpr (requires { old.flags; }) {
    policies::PolicyChoice choice{old.files};
    for (const auto& flag : old.flags) choice.set(std::string(flag.key->name), flag.text);
    return choice;
  } else {
    return old;
  }
}
template <typename Old>
  requires requires(Old old) { old.flags; }
policies::Policy resolve_policy(const Old& choice, const Caller& caller,
                                const std::optional<policies::Policy>& base = {}) {
  return resolve_policy(old_choice(choice), caller, base);
}
void report_invalid(const Error& error, bool as_json);
// OLD END

// Returns an error for each granted path that does not exist, which names where it was written.
std::vector<Error> missing_paths(const policies::Policy& policy, const Caller& caller);

}  // namespace stockade::engine

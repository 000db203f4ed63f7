#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/choice.h"
#include "policies/policy.h"

// Judges a policy or a harness without running anything.
namespace stockade::engine {

// The policy or the harness to judge.
struct ValidateRequest {
  std::vector<std::string> paths;  // One harness's folder, or policies to merge in order.
  policies::PolicyChoice policy;   // Laid over those.
};

// A policy or a harness that is valid, as Stockade understands it.
struct ValidateResult {
  // What only a harness has.
  struct Harness {
    std::vector<std::string> asks;  // What it wants that needs approval, a line each.
    bool is_runnable = false;       // It is approved, or needs no approval.
    Value agent;
    Value acceptance;
  };

  std::string digest;
  policies::Policy policy;
  std::vector<Error> warnings;  // What is valid, but probably a mistake on this host.
  std::optional<Harness> harness;

  Value to_value() const;
};

// Throws if the policy or the harness is invalid.
ValidateResult validate_policy(const Context& context, const ValidateRequest& request);

// Returns the digest of a policy's meaning, or of a harness, to which the request's `policy` adds
// nothing. Throws if the policy or the harness is invalid.
std::string digest_policy(const Context& context, const ValidateRequest& request);

}  // namespace stockade::engine

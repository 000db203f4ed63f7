#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/value.h"
#include "engine/context.h"
#include "policies/harness/harness.h"

// Reading a harness, and the operations on approvals. An approval lets a harness with exactly one
// digest have what it asks for beyond the default policy.
namespace stockade::engine {

// Reads the folder into memory with the caller's rights. That copy is both judged and run, so a
// later edit of the folder changes nothing.
policies::Harness read_harness(const std::string& path, const Caller& caller);
// Whether `path` is a directory, and so stands for a harness rather than a policy or a command.
bool is_harness(const std::string& path, const Caller& caller);

bool is_approved(const Context& context, const std::string& digest);
// Also requires that the harness's policy means today what it meant when it was approved.
bool is_approved(const Context& context, const policies::Harness& harness);

// Returns a line for each thing that an approval of the harness would grant.
std::vector<std::string> asks_of(const Context& context, const policies::Harness& harness);

// A harness that awaits the user's decision.
struct ApprovalCandidate {
  policies::Harness harness;
  std::string path;               // Absolute.
  std::vector<std::string> asks;  // A line for each thing that it asks for.
};

// Reads the harness at `path`. Throws if it names a provider or a credential that is not defined.
ApprovalCandidate prepare_approval(const Context& context, const std::string& path);
// Stores the harness, and records that `by` approved it. Returns the approval, as in Registry.
Value approve_harness(const Context& context, const ApprovalCandidate& candidate,
                      const std::string& by);

// Every approval that is stored, including those that a later one has superseded.
struct ApprovalList {
  Value::Array approvals;  // As in Registry, oldest first.

  Value to_value() const { return Object{{"approvals", approvals}}; }
};

ApprovalList list_approvals(const Context& context);

// The revisions that are no longer approved. They stay saved.
struct WithdrawResult {
  std::vector<std::string> digests;  // Empty if no approval matched.

  Value to_value() const { return Object{{"withdrawn", Value::list(digests)}}; }
};

// `wanted` is a harness's folder, a harness's name, or four or more digits that begin a digest.
WithdrawResult withdraw_approvals(const Context& context, const std::string& wanted);

}  // namespace stockade::engine

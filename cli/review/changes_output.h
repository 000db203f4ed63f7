#pragma once

#include <string>
#include <vector>

#include "engine/context.h"
#include "engine/workspace/apply.h"
#include "engine/workspace/merged_check.h"

// How the command line shows the results of diff and apply.
namespace stockade::cli {

void tell_conflicts(const std::vector<engine::Conflict>& conflicts, bool are_marked = false);
void tell_held_back(const std::vector<engine::HeldGroup>& groups);

std::vector<engine::GitListing::Ref> held_refs(const engine::ApplyResult& result);
std::string applied_text(const engine::ApplyResult& result);

// Prints a patch. On a terminal it has colour and goes through the user's pager, and its control
// characters are escaped, so that the patch cannot paint over its own lines.
void print_patch(const std::string& patch, const Caller& caller);

// For `run --apply`: applies the ended task's changes, and reports on stderr. Even if `quiet`, it
// names what the task's checks saw and was held back.
engine::VerdictApply apply_after_run(const engine::Context& context, const store::Result& ended,
                                     bool quiet);

}  // namespace stockade::cli

#pragma once

#include <string>

#include "engine/audit/audit.h"
#include "engine/context.h"

// How the command line lists findings, one to a line.
namespace stockade::cli {

// Prints the result's findings in order of time. With `groups_by_kind`, the kind orders them first.
void print_findings(const engine::AuditResult& result, bool groups_by_kind);

// Prints a task's findings as they come, until the task ends.
void print_findings_as_they_come(const engine::Context& context, const std::string& task,
                                 const engine::FindingFilter& filter, bool as_json);

}  // namespace stockade::cli

// The commands that examine a policy, a harness or this host.

#include <unistd.h>

#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "engine/policy/doctor.h"
#include "engine/policy/explain.h"
#include "engine/policy/lints.h"
#include "engine/policy/validate.h"
#include "store/result.h"

namespace stockade::cli {
namespace {

engine::ValidateRequest validate_request_of(const Invocation& invocation) {
  if (invocation.operands.empty() && invocation.policy.files.empty())
    throw Error("no policy is named", format("stockade {} PATH", invocation.subcommand->name));
  return {.paths = invocation.operands, .policy = invocation.policy};
}

int validate_command(const Invocation& invocation, const engine::Context& context) {
  const engine::ValidateRequest request = validate_request_of(invocation);
  engine::ValidateResult result;
  try {
    result = engine::validate_policy(context, request);
  } catch (const Error& error) {
    return report_rejection(error, invocation.json);
  }
  engine::report_lints(context, result.warnings);
  if (invocation.json) print(to_indented_json(result.to_value()));
  if (invocation.json || invocation.quiet) return 0;
  const bool needs_approval = result.harness && !result.harness->is_runnable;
  print(format("{}: valid{}\n",
               printable(join(request.paths.empty() ? request.policy.files : request.paths, ", ")),
               needs_approval ? ", and needs approval for" : ""));
  if (needs_approval) {
    for (const std::string& line : result.harness->asks) print(format("  {}\n", printable(line)));
  }
  return 0;
}

int digest_command(const Invocation& invocation, const engine::Context& context) {
  const engine::ValidateRequest request = validate_request_of(invocation);
  std::string digest;
  try {
    digest = engine::digest_policy(context, request);
  } catch (const Error& error) {
    return report_rejection(error, invocation.json);
  }
  print(invocation.json ? to_indented_json(Object{{"digest", digest}}) : digest + "\n");
  return 0;
}

int why_command(const Invocation& invocation, const engine::Context& context) {
  const std::vector<std::string>& operands = invocation.operands;
  const engine::Explanation explanation = engine::explain_target(
      context,
      {.policy = invocation.policy,
       .target = operands.back(),
       .method = operands.size() > 1 ? operands[0] : invocation.value("--method").value_or("GET")});
  const policies::Decision& decision = explanation.decision;
  if (invocation.json) {
    print(to_indented_json(explanation.to_value()));
  } else if (!invocation.quiet) {
    const char* verdict = decision.allows() ? "allowed" : decision.asks() ? "asks about" : "denied";
    print(format("{} {} {}: {}\n", verdict, explanation.kind, printable(explanation.target),
                 printable(decision.rule)));
    if (!explanation.note.empty()) print(format("  note: {}\n", printable(explanation.note)));
    if (!decision.cure.empty()) print(format("  cure: {}\n", printable(decision.cure)));
  }
  return decision.allows() ? 0 : store::kExitNo;
}

std::string as_checklist(const engine::HostDiagnosis& diagnosis) {
  const bool colour = isatty(STDOUT_FILENO) == 1 && environment_variable("NO_COLOR").empty();
  std::string text;
  for (const engine::LayerDiagnosis& one : diagnosis.layers) {
    std::string mark = format("{:<8}", one.ok ? "ok" : one.required ? "MISSING" : "limited");
    if (colour) mark = format("\x1b[{}m{}\x1b[0m", one.ok ? 32 : one.required ? 31 : 33, mark);
    text += format("{}{:<18}{}\n", mark, one.layer, printable(one.detail));
    if (!one.cure.empty()) text += format("{:<26}cure: {}\n", "", printable(one.cure));
  }
  for (const Error& warning : diagnosis.warnings)
    text += format("{:<26}{}\n{:<26}cure: {}\n", "warning", printable(warning.what()), "",
                   warning.cure());
  return format("{}\n{}\n\nThis host {} run tasks under the default policy.\n", text,
                join(diagnosis.summary, "\n"), diagnosis.is_ready() ? "can" : "cannot");
}

int doctor_command(const Invocation& invocation, const engine::Context& context) {
  const engine::HostDiagnosis diagnosis = engine::diagnose_host(context);
  print(invocation.json ? to_indented_json(diagnosis.to_value()) : as_checklist(diagnosis));
  return diagnosis.is_ready() ? 0 : store::kExitNo;
}

}  // namespace

std::vector<Subcommand> policy_commands() {
  return {
      {.name = "validate",
       .usage = "[OPTIONS] PATH...",
       .help = "Check a policy or a harness",
       .act = validate_command,
       .most_operands = kMany,
       .takes_policy = true,
       .group = Subcommand::Group::kPolicies,
       .example = "stockade validate policy.toml"},
      {.name = "digest",
       .usage = "[OPTIONS] PATH...",
       .help = "Print the digest of a policy's or a harness's meaning",
       .act = digest_command,
       .most_operands = kMany,
       .takes_policy = true,
       .group = Subcommand::Group::kPolicies,
       .example = "stockade digest policy.toml --time 10m"},
      {.name = "why",
       .usage = "[OPTIONS] [METHOD] HOST|URL|PATH|SYSCALL",
       .help = "Say which rule decides it, without running anything",
       .act = why_command,
       .least_operands = 1,
       .most_operands = 2,
       .options = {{"--method", "METHOD", "Of a request to a URL (default GET)"}},
       .takes_policy = true,
       .group = Subcommand::Group::kPolicies,
       .example = "stockade why ~/.ssh/id_ed25519\n"
                  "stockade why --allow example.org https://example.org/simple/"},
      {.name = "doctor",
       .help = "Try each layer on this host, and say how to get the rest",
       .act = doctor_command,
       .group = Subcommand::Group::kDaily,
       .example = "stockade doctor"},
  };
}

}  // namespace stockade::cli

#include "cli/review/audit_output.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/console.h"
#include "base/json.h"
#include "engine/audit/finding_text.h"

namespace stockade::cli {
namespace {

using engine::Finding;

std::string finding_line(const Finding& finding, int64_t began) {
  return format("{:>10} {:>6}  {:<10} {}\n", engine::seconds_text(finding.time - began),
                finding.pid ? std::to_string(*finding.pid) : "-", verb_of(finding),
                description_of(finding));
}

// Prints in large pieces, since there may be millions of lines.
class BufferedPrinter {
 public:
  void add(const std::string& text) {
    if (pending_.append(text).size() > 1 << 16) flush();
  }
  void flush() {
    if (!pending_.empty()) print(std::exchange(pending_, {}));
  }

 private:
  std::string pending_;
};

}  // namespace

void print_findings(const engine::AuditResult& result, bool groups_by_kind) {
  std::vector<const Finding*> findings = result.findings;
  std::ranges::stable_sort(findings, {}, &Finding::time);
  if (groups_by_kind) std::ranges::stable_sort(findings, {}, &Finding::kind);
  const int64_t began = from_utc_text(result.trail.runs().front().result.created);
  BufferedPrinter printer;
  for (const Finding* finding : findings) printer.add(finding_line(*finding, began));
  printer.flush();
}

void print_findings_as_they_come(const engine::Context& context, const std::string& task,
                                 const engine::FindingFilter& filter, bool as_json) {
  BufferedPrinter printer;
  const auto add = [&](const Finding& finding, int64_t began) {
    printer.add(as_json ? to_json(followed_value(finding)) + "\n" : finding_line(finding, began));
  };
  engine::follow_audit(context, {task, filter, add, [&] { printer.flush(); }});
}

}  // namespace stockade::cli

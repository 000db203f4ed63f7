#include "lab/charter.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/format.h"
#include "base/os/fd.h"
#include "base/path.h"
#include "policies/syntax.h"
#include "policies/units.h"

namespace stockade::lab {
namespace {

using enum policies::Form::Type;

constexpr int64_t kMostCandidates = 100;

policies::Form table(std::string key, std::vector<policies::Form> members) {
  return {std::move(key), kTable, {}, std::move(members)};
}

void check_ranges(const Value& charter) {
  const auto need = [&](const char* section, const char* key, double least, double most) {
    const Value& value = charter[section][key];
    if (!value.is_null() && (value.number() < least || value.number() > most))
      throw Error(format("{}.{}: it is out of range", section, key),
                  format("write {} to {}", least, most));
  };
  need("budget", "cost", 1e-6, 1e6);
  need("budget", "candidates", 1, kMostCandidates);
  need("evidence", "error_rate", 1e-6, 0.5);
  need("evidence", "least_gain", 0, 1);
  need("evidence", "finalists", 1, kMostCandidates);
  need("evidence", "most_uses", 1, 1e6);
  need("stop", "patience", 1, kMostCandidates);
  need("stop", "success_rate", 0, 1);
}

}  // namespace

const policies::Form& Charter::form() {
  static const policies::Form form = table(
      "",
      {{"goal", kText, ""},
       {"levers", kSet, {}, {}, {}, true},
       {"tools", kChoice, "sandboxed", {}, "replayed sandboxed live"},
       {"development", kText, {}, {}, {}, true},
       {"confirmation", kText, {}, {}, {}, true},
       table("proposer", {{"provider", kText}, {"model", kText}}),
       table("budget", {{"cost", kNumber, 10.0}, {"time", kDuration}, {"candidates", kCount, 5}}),
       table("evidence", {{"error_rate", kNumber, 0.05},
                          {"least_gain", kNumber, 0.0},
                          {"finalists", kCount, 1},
                          {"most_uses", kCount}}),
       table("stop", {{"patience", kCount, 3}, {"success_rate", kNumber, 1.0}})});
  return form;
}

Charter Charter::read(const std::string& path, const Caller& caller) {
  const AsCaller as_caller(caller);
  Value given = form().completed(form().canonical(
      policies::parse_definition(read_file(AT_FDCWD, path, policies::kMaxDefinitionSize), path),
      {path}));
  try {
    check_ranges(given);
  } catch (const Error& error) {
    throw error.at(path);
  }
  const auto beside = [&](const std::string& name) {
    return name.starts_with('~') ? name : join_path(parent_path(caller.expand(path)), name);
  };
  const Value& evidence = given["evidence"];
  Charter charter{.goal = given["goal"].text(),
                  .levers = given["levers"].texts(),
                  .tools = given["tools"].text() == "live"       ? ToolMode::kLive
                           : given["tools"].text() == "replayed" ? ToolMode::kReplayed
                                                                 : ToolMode::kSandboxed,
                  .development = beside(given["development"].text()),
                  .confirmation = beside(given["confirmation"].text()),
                  .provider = given["proposer"]["provider"],
                  .model = given["proposer"]["model"],
                  .budget = {.cost = given["budget"]["cost"].number()},
                  .candidates = given["budget"]["candidates"].as<size_t>(),
                  .error_rate = evidence["error_rate"].number(),
                  .least_gain = evidence["least_gain"].number(),
                  .finalists = evidence["finalists"].as<size_t>(),
                  .most_uses = evidence["most_uses"].maybe<size_t>().value_or(SIZE_MAX),
                  .patience = given["stop"]["patience"].as<size_t>(),
                  .enough_success_rate = given["stop"]["success_rate"].number()};
  if (const auto time = given["budget"]["time"].maybe<int64_t>())
    charter.budget.time = policies::Duration(*time);
  given.set("budget", Object{{"candidates", charter.candidates}});
  charter.terms = given;
  return charter;
}

}  // namespace stockade::lab

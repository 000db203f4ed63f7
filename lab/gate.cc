#include "lab/gate.h"

#include <algorithm>
#include <functional>

#include "base/digest.h"
#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "lab/harness_editor.h"
#include "lab/patch.h"
#include "lab/schemas.h"
#include "policies/document.h"
#include "policies/harness/form.h"

namespace stockade::lab {
namespace {

// The only fields that acceptance.mutable can open. None is code, a grant or part of the verdict.
constexpr std::string_view kTunable =
    "agent.description agent.instructions agent.model agent.settings agent.tools agent.skills "
    "agent.max_turns agent.max_context agent.max_result agent.max_retries agent.tool_time "
    "agent.request_time agent.typed_tools.*.description agent.playbooks.*.description "
    "acceptance.retries";

// Whether `field` is `listed`, or lies within it. A * in `listed` stands for any one name.
bool field_is_within(std::string_view field, std::string_view listed) {
  const std::vector<std::string_view> steps = split(field, '.');
  std::vector<std::string_view> wanted = split(listed, '.');
  if (wanted.back() == "*") wanted.pop_back();
  return wanted.size() <= steps.size() &&
         std::equal(
             wanted.begin(), wanted.end(), steps.begin(),
             [](std::string_view one, std::string_view step) { return one == "*" || one == step; });
}

bool is_listed(std::string_view field, const auto& list) {
  return std::ranges::any_of(
      list, [&](std::string_view listed) { return field_is_within(field, listed); });
}

// Refuses unknown names, since a typo in acceptance.frozen would leave the field open.
std::vector<std::string> checked(std::vector<std::string> fields, const char* list) {
  for (std::string& field : fields) {
    if (field == "agent.instructions_file") field = "agent.instructions";
    Steps steps = steps_of(field);
    steps.erase(std::ranges::find(steps, "*"), steps.end());
    steps.resize(
        std::min<size_t>(steps.size(), steps.size() > 1 && steps[1] == "settings" ? 3 : 2));
    if (steps.empty() || schema_at(steps).members().empty())
      throw Error(format("{}: there is no field \"{}\"", list, field), "see stockade schema");
  }
  return fields;
}

Value effective_definition(const policies::Harness& harness, const std::string& prompt_file) {
  Value agent = harness.agent;
  agent.set("instructions_file", {});
  Value parts = Value::Array{};
  for (const HarnessPart& part : harness.parts)
    parts.push(Value::Array{part.path, part.inside, part.is_writable});
  Value policy = policies::complete_document(harness.policy);
  policy.add("parts", parts);
  Value files = Object{};
  for (const auto& [path, file] : harness.folder.files) {
    if (!is_among(path, "agent.toml policy.toml acceptance.toml") && path != prompt_file)
      files.add(path, (file.is_executable ? "x" : "") + sha256_hex(file.bytes));
  }
  return Object{
      {"agent", agent}, {"acceptance", harness.acceptance}, {"policy", policy}, {"files", files}};
}

void compare(const Value& before, const Value& after, const std::string& field,
             std::vector<FieldChange>& changes) {
  if (policies::is_same(before, after)) return;
  if (!before.is<Object>() || !after.is<Object>()) return changes.push_back({field, before, after});
  const std::string lead = field.empty() ? "" : field + ".";
  const size_t known = changes.size();
  for (const auto& [key, value] : before.members()) compare(value, after[key], lead + key, changes);
  for (const auto& [key, value] : after.members()) {
    if (!before.find(key)) compare({}, value, lead + key, changes);
  }
  if (changes.size() == known) changes.push_back({field, before, after});  // Only a null differs.
}

}  // namespace

Gate::Gate(const policies::Harness& baseline, std::vector<std::string> levers)
    : baseline_(baseline),
      levers_(checked(std::move(levers), "levers")),
      mutable_(checked(baseline.acceptance["mutable"].texts(), "acceptance.mutable")),
      frozen_(checked(baseline.acceptance["frozen"].texts(), "acceptance.frozen")) {
  const Value open = open_fields();
  for (const std::string& lever : levers_) {
    if (std::ranges::none_of(open.members(), [&](const Value::Member& field) {
          return field_is_within(field.key, lever) || field_is_within(lever, field.key);
        }))
      throw Error(format("levers: {} {}", lever,
                         refusal_of(lever) ? refusal_of(lever) : "is not in the harness"),
                  "choose among the harness's mutable fields");
  }
}

const char* Gate::refusal_of(const std::string& field) const {
  if (!is_listed(field, split(kTunable, ' '))) return "is always frozen";
  const auto overlaps = [&](const std::string& frozen) {
    return field_is_within(field, frozen) || field_is_within(frozen, field);
  };
  if (std::ranges::any_of(frozen_, overlaps)) return "is frozen by acceptance.frozen";
  if (!is_listed(field, mutable_)) return "is frozen: acceptance.mutable does not list it";
  return levers_.empty() || is_listed(field, levers_) ? nullptr
                                                      : "is not among the charter's levers";
}

std::vector<FieldChange> Gate::admit(const policies::Harness& candidate) const {
  // The prompt's file is compared as agent.instructions, and so is left out of the other files.
  std::string prompt_file = prompt_file_of(baseline_.folder);
  if (!policies::is_same(baseline_.agent["instructions_file"],
                         candidate.agent["instructions_file"]))
    prompt_file.clear();
  std::vector<FieldChange> changes;
  compare(effective_definition(baseline_, prompt_file),
          effective_definition(candidate, prompt_file), "", changes);
  for (const FieldChange& change : changes) {
    if (const char* refusal = refusal_of(change.field))
      throw Error(format("{} {}", change.field, refusal),
                  "leave it as it is; its owner can change it with stockade set");
  }
  if (changes.empty()) throw Error("the patch changes nothing", "give a field another value");
  return changes;
}

Value Gate::open_fields() const {
  Value open = Object{};
  const std::function<void(const Value&, const std::string&)> visit = [&](const Value& table,
                                                                          const std::string& lead) {
    for (const auto& [key, value] : table.members()) {
      if (!refusal_of(lead + key)) {
        open.add(lead + key, value);
      } else if (value.is<Object>()) {
        visit(value, lead + key + ".");
      }
    }
  };
  // These keys are shown as the files spell them, since a patch must use that spelling.
  Value agent = baseline_.agent;
  const Value written = document_of(baseline_.folder, ".")["agent"];
  for (const char* key : {"skills", "tool_time", "request_time"})
    agent.set(key, written.find(key) ? written[key] : schema_at({"agent", key})["default"]);
  visit(Object{{"agent", agent}, {"acceptance", baseline_.acceptance}}, "");
  return open;
}

}  // namespace stockade::lab

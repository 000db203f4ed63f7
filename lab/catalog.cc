#include <algorithm>
#include <map>

#include "base/console.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "base/value.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "lab/commands/commands.h"
#include "lab/schemas.h"
#include "policies/config.h"
#include "policies/harness/files.h"
#include "policies/shipped.h"

namespace stockade::lab {
namespace {

Value listed_providers(const policies::Config& config) {
  std::map<std::string, policies::Provider> providers = config.providers;
  for (const char* name : {"openai", "anthropic"})
    providers.emplace(name, *policies::Provider::built_in(name));
  Value::Array all;
  for (const auto& [name, provider] : providers) {
    Value models = Value::Array{};
    for (const auto& [model, price] : provider.models)
      models.push(Object{{"name", model}, {"input", price.input}, {"output", price.output}});
    all.emplace_back(
        Object{{"name", name},
               {"api", provider.api == policies::Api::kOpenAi ? "openai" : "anthropic"},
               {"needs_approval", !config.providers.contains(name)},
               {"data_classes", Value::list(provider.data_classes)},
               {"models", models}});
  }
  std::ranges::stable_partition(all,
                                [](const Value& one) { return !one["needs_approval"].flag(); });
  return all;
}

// The comment that begins it, up to any example.
std::string summary_of(std::string_view policy) {
  std::vector<std::string_view> lines = split(policy.substr(0, policy.find("\n\n")), '\n');
  std::erase_if(lines, [](std::string_view line) { return line.starts_with("#  "); });
  for (std::string_view& line : lines) line = trim(line.substr(1));
  std::string summary = join(lines, " ");
  if (summary.ends_with(':')) summary.back() = '.';
  return summary;
}

std::string note_on(const Value& entry) {
  if (entry.find("description")) return entry["description"].text();
  if (entry.find("hosts")) return "for " + join(entry["hosts"].texts(), ", ");
  std::vector<std::string> models;
  for (const Value& model : entry["models"].items()) models.push_back(model["name"].text());
  return entry["needs_approval"].flag() ? "built in; needs approval" : join(models, ", ");
}

}  // namespace

Value catalog(const policies::Config& config) {
  Value::Array tools;
  Value::Array checks;
  Value::Array policies;
  Value::Array credentials;
  for (const std::string_view name : split(policies::kBuiltInTools, ' '))
    tools.emplace_back(
        Object{{"name", name}, {"description", descriptions()["tools"][name].text()}});
  for (const std::string_view name : split(policies::kCheckKinds, ' ')) {
    const Value& check = descriptions()["checks"][name];
    checks.emplace_back(Object{
        {"name", name}, {"description", check["description"]}, {"example", check["example"]}});
  }
  for (const policies::ShippedPolicy& policy : policies::shipped_policies())
    policies.emplace_back(Object{{"name", policy.name}, {"description", summary_of(policy.text)}});
  for (const auto& [name, credential] : config.credentials)
    credentials.emplace_back(Object{{"name", name}, {"hosts", Value::list(credential.hosts)}});
  return Object{{"tools", tools},
                {"checks", checks},
                {"providers", listed_providers(config)},
                {"credentials", credentials},
                {"policies", policies}};
}

int catalog(const cli::Invocation& invocation, const engine::Context& context) {
  const Value all = lab::catalog(policies::Config::load(context.home.config));
  std::string text;
  for (const auto& [kind, entries] : all.members()) {
    if (!entries.items().empty()) text += kind + ":\n";
    for (const Value& entry : entries.items())
      text += format("  {:<12} {}\n", entry["name"].text(), printable(note_on(entry)));
  }
  print(invocation.json ? to_indented_json(all) : text);
  return 0;
}

}  // namespace stockade::lab

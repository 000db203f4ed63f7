#include "lab/catalog.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/value.h"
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

// Returns the comment that begins a policy's file, less its indented examples.
std::string summary_of(std::string_view policy) {
  std::vector<std::string_view> lines = split(policy.substr(0, policy.find("\n\n")), '\n');
  std::erase_if(lines, [](std::string_view line) { return line.starts_with("#  "); });
  for (std::string_view& line : lines) line = trim(line.substr(1));
  std::string summary = join(lines, " ");
  if (summary.ends_with(':')) summary.back() = '.';
  return summary;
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

}  // namespace stockade::lab

#include "engine/agents/definition.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/fd.h"
#include "policies/shipped.h"
#include "policies/syntax.h"
#include "policies/table.h"

namespace stockade::engine {
namespace {

constexpr std::string_view kBaseAgent = "base";

std::optional<std::string_view> built_in_agent(std::string_view name) {
  const auto all = policies::agent_policies();
  const auto found = std::ranges::find(all, name, &policies::ShippedPolicy::name);
  return found == all.end() ? std::nullopt : std::optional(found->text);
}

std::string agent_path(const std::string& name, const std::string& config_directory) {
  return format("{}/agents/{}.toml", config_directory, name);
}

policies::Field texts_field(std::string key, std::vector<std::string>& list) {
  return {std::move(key), [&list](const Value& value) {
            std::ranges::copy(value.texts(), std::back_inserter(list));
          }};
}

policies::Field command_field(std::string key, std::vector<std::string>& command) {
  return {std::move(key), [&command](const Value& value) {
            command = value.texts();
            if (command.empty()) throw Error("it is empty", "list the program and its arguments");
          }};
}

SettingsFile read_settings_file(const Value& table, const policies::Place& place) {
  SettingsFile file;
  policies::read_table(table, place,
                       {policies::text_field("path", file.path),
                        texts_field("except", file.except),
                        {"keep", [&](const Value& v) { file.keep = v.texts(); }},
                        texts_field("drop", file.drop),
                        texts_field("servers", file.servers),
                        texts_field("files", file.files),
                        {"set", [&](const Value& v) { file.set = v.members(); }}});
  if (!file.path.starts_with("~/"))
    throw Error("its path is not in the home", "begin it with ~/").at(place.of(table));
  return file;
}

void add_agent_file(AgentDefinition& agent, std::string_view text, const std::string& name) {
  const Value& document = agent.policy
                              .emplace_back(policies::PolicyChoice::Document{
                                  name, policies::parse_definition(text, name)})
                              .value;
  if (!document.is<Object>() || !document.find("agent")) return;
  const policies::Place place{name, "agent"};
  const auto read_moved = [&](const Value& table) {
    for (const auto& [path, variable] : table.members()) agent.moved[path] = variable.text();
  };
  const auto read_continuing = [&](const Value& table) {
    for (const auto& [word, command] : table.members())
      command_field(word, agent.continuing_with[word]).read(command);
  };
  const auto read_files = [&](const Value& list) {
    for (const Value& table : list.items())
      agent.settings.push_back(read_settings_file(table, place / "settings"));
  };
  policies::read_table(document["agent"], place,
                       {command_field("command", agent.command),
                        command_field("continue", agent.continuing),
                        policies::text_field("subscription", agent.subscription),
                        {"continue_with", read_continuing},
                        {"moved", read_moved},
                        texts_field("show", agent.show),
                        {"settings", read_files}});
}

}  // namespace

bool AgentDefinition::exists(const std::string& name, const std::string& config_directory) {
  if (name == kBaseAgent || name.find('/') != std::string::npos) return false;
  return built_in_agent(name) || access(agent_path(name, config_directory).c_str(), F_OK) == 0;
}

AgentDefinition AgentDefinition::load(const std::string& name,
                                      const std::string& config_directory) {
  const std::string path = agent_path(name, config_directory);
  if (!exists(name, config_directory))
    throw Error(ErrorKind::kNotFound, format("there is no agent named {}", name),
                "write its policy in " + path);
  AgentDefinition agent{.name = name, .command = {name}};
  add_agent_file(agent, built_in_agent(kBaseAgent).value(), "agents/base.toml");
  if (const auto text = built_in_agent(name))
    add_agent_file(agent, *text, format("agents/{}.toml", name));
  if (const auto text = read_if_present(AT_FDCWD, path, policies::kMaxDefinitionSize))
    add_agent_file(agent, *text, path);
  if (agent.continuing.empty()) agent.continuing = agent.command;
  return agent;
}

}  // namespace stockade::engine

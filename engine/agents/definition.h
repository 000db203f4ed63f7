#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "policies/choice.h"

namespace stockade::engine {

// A file of the user's settings, of which the agent gets a copy without tokens. Each of the last
// four lists has paths of keys, such as "projects/*/mcpServers".
struct SettingsFile {
  std::string path;                 // Its last name may be a pattern.
  std::vector<std::string> except;  // Patterns of names that are not meant.
  std::optional<std::vector<std::string>> keep;
  std::vector<std::string> drop;
  std::vector<std::string> servers;  // Tables of MCP servers.
  std::vector<std::string> files;    // Settings that name scripts or documents.
  Value set = Object{};
};

// What `stockade NAME` runs: a policy, and the file's [agent] table.
struct AgentDefinition {
  std::string name;
  std::vector<policies::PolicyChoice::Document> policy;
  std::vector<std::string> command;
  std::vector<std::string> continuing;  // The command for --continue.
  // The same, by the agent's first argument, which the command replaces.
  std::map<std::string, std::vector<std::string>> continuing_with;
  std::string subscription;  // The provider to use once the user has signed in to it.
  std::map<std::string, std::string> moved;  // The VARIABLE[/REST] that may move each path.
  std::vector<std::string> show;
  std::vector<SettingsFile> settings;

  // Whether an agent of that name is built in, or has a file in `config_directory`.
  static bool exists(const std::string& name, const std::string& config_directory);
  // The user's file is laid over a built-in agent of its name. Throws kNotFound if there is
  // neither.
  static AgentDefinition load(const std::string& name, const std::string& config_directory);
};

}  // namespace stockade::engine

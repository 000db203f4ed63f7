#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/directories.h"
#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "base/retention_limits.h"
#include "policies/network/connections.h"
#include "policies/service.h"

namespace stockade::policies {

// The operator's settings, from config.toml. A policy can name what is defined here, but cannot
// define it.
struct Config {
  std::string path;  // Of config.toml, whether or not the file exists.
  std::string cgroup_parent;
  RetentionLimits retention;
  std::vector<std::string> ca_files;
  std::optional<std::string> upstream_proxy;
  std::map<std::string, Credential> credentials;
  std::map<std::string, Provider> providers;
  std::set<std::string> providers_with_urls;  // The providers whose table sets base_url.
  ServiceSettings service;
  std::map<std::string, Allowance> callers;
  // Policies for the agents' commands: for every project, and by a project's path as written.
  Value defaults = Object{};
  Value projects = Object{};

  // Reads config.toml in `directory`. Returns the defaults if there is no such file.
  static Config load(const std::string& directory, const FileAccess& access = FileAccess::direct());
  // Does the same with the file already open. An empty `file` gives the defaults.
  static Config read(const std::string& directory, const Fd& file);
};

}  // namespace stockade::policies

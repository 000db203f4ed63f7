#include "engine/agents/mcp_servers.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>

#include "base/glob.h"
#include "base/os/home_links.h"
#include "base/os/links.h"
#include "base/os/public_config.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/agents/tokens.h"
#include "engine/run/host_environment.h"

namespace stockade::engine {
namespace {

// opencode takes a file's text as {file:PATH}.
std::string with_callers_file(std::string text, const Caller& caller) {
  static const RE2 reference(R"((\{file:([~/][^}]*)\}))");
  std::string whole;
  std::string path;
  if (!RE2::PartialMatch(text, reference, &whole, &path)) return text;
  return text.replace(text.find(whole), whole.size(),
                      trim(read_file(AT_FDCWD, caller.expand(path), 16 << 10)));
}

// The spellings are Claude Code's, Codex's and opencode's.
Variables take_secret_headers(const Value& server, const Caller& caller, Value& kept) {
  Variables secret;
  for (const auto& [key, value] : server.members()) {
    if (key == "bearer_token" || key == "bearer_token_env_var") {
      const std::string token =
          key == "bearer_token" ? value.text() : environment_variable(value.text().c_str());
      if (!token.empty()) secret["Authorization"] = "Bearer " + token;
    } else if (key == "env_http_headers") {
      for (const auto& [name, variable] : value.members())
        secret[name] = environment_variable(variable.text().c_str());
    } else if (is_among(key, "headers http_headers")) {
      Value plain = Object{};
      for (const auto& [name, written] : value.members()) {
        const std::string text = with_callers_file(with_callers_variables(written.text()), caller);
        if (text != written.text() || is_token_setting(name, text, true)) {
          secret[name] = trim(text);
        } else {
          plain.add(name, text);
        }
      }
      kept.add(key, plain);
    } else {
      kept.add(key, value);
    }
  }
  return secret;
}

Value prepare_remote_server(const Value& server, const Caller& caller, RunPlan& plan) {
  const Url url = Url::parse(with_callers_variables(server["url"].text()));
  if (!url.user_info.empty() || has_random_word(url.target) ||
      is_token_setting("", url.target, false))
    throw Error(format("its address at {} may hold a token", url.host),
                "give the token as a header");
  const std::string host = host_and_port(url.host, std::to_string(url.port));
  plan.policy.network.allow.insert(policies::Target::parse(host));
  Value kept = Object{};
  // The older transport posts to a path beside its own.
  std::string path = url.target.substr(0, url.target.find('?'));
  while (path.ends_with('/')) path.pop_back();
  if (base_name(path) == "sse") path.resize(path.rfind('/'));
  for (const auto& [header, value] : take_secret_headers(server, caller, kept)) {
    if (value.empty()) continue;
    plan.credentials.push_back(
        {{.name = format("MCP server {} #{}", url.authority(), plan.credentials.size() + 1),
          .hosts = {host},
          .header = header,
          .send = "raw",
          .path = path},
         value});
  }
  kept.set("url", url.text());
  return kept;
}

// A script needs the package that it is part of. A folder among the arguments is data, and is not
// shown.
void show_server_file(const std::string& path, bool is_program, const Caller& caller,
                      policies::Policy& policy) {
  const std::string ending = path.substr(path.rfind('.') + 1);
  struct stat status{};
  if (!path.starts_with('/') || (!is_program && !is_among(ending, "js mjs cjs ts py sh rb jar")) ||
      is_reserved_inside(path) || stat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode) ||
      is_within_tasks_reach(path, policy, caller))
    return;
  const std::string workspace = caller.expand(policy.files.workspace.path);
  std::string shown = normal_path(path);
  for (std::string top = parent_path(shown);
       !path_within(caller.home, top) && !path_within(workspace, top); top = parent_path(top)) {
    const auto has = [&](const char* name) {
      return access(join_path(top, name).c_str(), F_OK) == 0;
    };
    if (!has("package.json") && !has("pyproject.toml") && !has("pyvenv.cfg")) continue;
    shown =
        top.substr(0, top.find("/node_modules/") == std::string::npos
                          ? top.size()
                          : top.find("/node_modules/") + std::string_view("/node_modules").size());
    for (const char* name : {".env*", "*.env", ".git", ".npmrc"})
      policy.files.hide_at_start.insert(join_path(as_pattern(shown), name));
    break;
  }
  policy.files.read_if_present.insert({shown});
}

void prepare_local_server(const Value& server, const Caller& caller, policies::Policy& policy) {
  std::vector<std::string> words = server["command"].is<std::string>()
                                       ? std::vector{server["command"].text()}
                                       : server["command"].texts();
  if (const Value* arguments = server.find("args"))
    std::ranges::copy(arguments->texts(), std::back_inserter(words));
  for (const std::string& word : words) {
    const bool is_program = &word == words.data();
    if (is_program && word.find('/') == std::string::npos) policy.files.programs.insert(word);
    show_server_file(with_callers_variables(word), is_program, caller, policy);
  }
}

}  // namespace

Value prepare_mcp_server(const Value& server, const Context& context, RunPlan& plan) try {
  if (const Value* enabled = server.find("enabled"); enabled && !enabled->flag()) return server;
  if (server.find("url")) return prepare_remote_server(server, context.caller, plan);
  if (server.find("command")) prepare_local_server(server, context.caller, plan.policy);
  return server;
} catch (const Error& error) {
  context.warn(error.at("warning: an MCP server is left out"));
  return {};
}

}  // namespace stockade::engine

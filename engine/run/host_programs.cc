#include "engine/run/host_programs.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/glob.h"
#include "base/os/fd.h"
#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/system_paths.h"
#include "base/text.h"
#include "policies/document.h"
#include "policies/untrusted.h"

namespace stockade::engine {
namespace {

// NAME, of a script that begins "#!/usr/bin/env NAME".
std::string interpreter_of(const std::string& path) {
  constexpr std::string_view kLead = "#!/usr/bin/env ";
  std::array<char, 128> start{};
  std::ignore =
      read(open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK).get(), start.data(), start.size() - 1);
  const std::string line(start.data());
  if (!line.starts_with(kLead)) return {};
  const std::string name =
      line.substr(kLead.size(), line.find_first_of(" \r\n", kLead.size()) - kLead.size());
  return name.starts_with('-') || name.find('/') != std::string::npos ? "" : name;
}

// A program from npm needs the packages beside it. Its directory on the PATH is not shown, since
// that may hold anything; a script of the same name stands in for it.
void add_program(policies::Policy& found, const std::string& name, const policies::Policy& policy,
                 const Caller& caller) {
  constexpr std::string_view kPackages = "/node_modules";
  const std::string on_path = find_on_host(name, caller);
  const std::string stand_in = join_path(kProgramsInside, name);
  if (on_path.empty() || found.files.create.contains(stand_in)) return;
  const std::vector<std::string> untrusted = policies::untrusted_directories(policy.files, caller);
  refuse_planted_link(on_path, untrusted);
  const std::string path = real_path(on_path);
  found.files.create[stand_in] = format("#!/bin/sh\nexec {} \"$@\"\n", shell_quoted(path));

  // What a task may have written is shown already, and must not choose what else is.
  if (std::ranges::any_of(untrusted, [&](const std::string& directory) {
        return !directory.empty() && path_within(path, directory);
      }))
    return;
  const size_t packages = path.find(format("{}/", kPackages));
  if (!path.starts_with("/usr/"))
    found.files.read.insert(
        {packages == std::string::npos ? path : path.substr(0, packages + kPackages.size())});
  if (const std::string interpreter = interpreter_of(path); !interpreter.empty())
    add_program(found, interpreter, policy, caller);
}

// The caller's own settings, not the workspace's.
std::string git_setting(const char* name, const Caller& caller) {
  HostProgram git{{"git", "config", "--global", "--includes", "--get", name},
                  {"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + caller.home,
                   "XDG_CONFIG_HOME=" + environment_variable("XDG_CONFIG_HOME")},
                  "/",
                  caller.uid,
                  caller.gid,
                  caller.groups,
                  true};
  return std::string(trim(git.run().output));
}

// As the system's settings, so that the repository's own still win.
void add_git_author(policies::Policy& found, const Caller& caller) {
  const std::string user = caller.name.empty() ? "user" : caller.name;
  std::string text = "[user]\n";
  for (const auto& [key, variable, otherwise] :
       {std::tuple{"name", "GIT_AUTHOR_NAME", user},
        {"email", "GIT_AUTHOR_EMAIL", user + "@localhost"}}) {
    std::string value = environment_variable(variable);
    if (value.empty()) value = git_setting(format("user.{}", key).c_str(), caller);
    std::erase_if(value, [](char c) { return c == '"' || c == '\\' || c == '\n'; });
    text += format("\t{} = \"{}\"\n", key, value.empty() ? otherwise : value);
  }
  found.files.create["/etc/gitconfig"] = text;
}

}  // namespace

Value found_on_host(const policies::Policy& policy, const Caller& caller,
                    const std::vector<std::string>& secret_files,
                    const CredentialFiles& credentials) {
  if (policy.files.programs.empty() && !policy.process.git_author && secret_files.empty() &&
      credentials.hidden.empty() && credentials.exposed.empty())
    return Object{};
  policies::Policy found;
  for (const std::string& name : policy.files.programs) {
    try {
      const AsCaller as_caller(caller);
      add_program(found, name, policy, caller);
    } catch (const Error& error) {
      throw error.at("files.programs");
    }
  }
  if (policy.process.git_author) add_git_author(found, caller);
  for (const std::string& path : secret_files) {
    if (!path.empty()) found.files.hide.insert(as_pattern(path));
  }
  for (const std::string& path : credentials.hidden) found.files.hide.insert(as_pattern(path));
  for (const std::string& path : credentials.exposed) found.files.expose.insert(as_pattern(path));
  return policies::canonical_document(found);
}

}  // namespace stockade::engine

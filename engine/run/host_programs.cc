#include "engine/run/host_programs.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/system_paths.h"
#include "base/text.h"
#include "policies/untrusted.h"

namespace stockade::engine {
namespace {

// Returns NAME if the file is a script that begins "#!/usr/bin/env NAME".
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

// The program's directory on the PATH is not granted, since it may hold anything. The task gets a
// script of the same name that runs the program. A program from npm needs its node_modules too.
void add_program(HostFindings& found, const std::string& name, const policies::Policy& policy,
                 const Caller& caller) {
  constexpr std::string_view kPackages = "/node_modules";
  const std::string on_path = find_on_host(name, caller);
  const std::string stand_in = join_path(kProgramsInside, name);
  if (on_path.empty() || found.create.contains(stand_in)) return;
  const std::vector<std::string> untrusted = policies::untrusted_directories(policy.files, caller);
  refuse_planted_link(on_path, untrusted);
  const std::string path = real_path(on_path);
  found.create[stand_in] = format("#!/bin/sh\nexec {} \"$@\"\n", shell_quoted(path));

  // A file that a task may have written is visible already, and must not bring in further grants.
  if (std::ranges::any_of(untrusted, [&](const std::string& directory) {
        return !directory.empty() && path_within(path, directory);
      }))
    return;
  const size_t packages = path.find(format("{}/", kPackages));
  if (!path.starts_with("/usr/"))
    found.read.insert(
        {packages == std::string::npos ? path : path.substr(0, packages + kPackages.size())});
  if (const std::string interpreter = interpreter_of(path); !interpreter.empty())
    add_program(found, interpreter, policy, caller);
}

}  // namespace

void add_programs(HostFindings& found, const policies::Policy& policy, const Caller& caller) {
  for (const std::string& name : policy.files.programs) {
    try {
      const AsCaller as_caller(caller);
      add_program(found, name, policy, caller);
    } catch (const Error& error) {
      throw error.at("files.programs");
    }
  }
}

}  // namespace stockade::engine

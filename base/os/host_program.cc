#include "base/os/host_program.h"

#include <unistd.h>

#include "base/error.h"
#include "base/os/sibling_program.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade {

Process HostProgram::start(int output) const {
  return Process::start([&] {
    if (getuid() != uid || geteuid() != uid) become({uid, gid, groups}, uid);
    check(chdir(directory.c_str()), "enter {}", directory);
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    check(dup2(nothing.get(), STDIN_FILENO), "connect stdin");
    check(dup2(output, STDOUT_FILENO), "connect stdout");
    if (quiet) check(dup2(nothing.get(), STDERR_FILENO), "connect stderr");
    if (prepare) prepare();
    std::vector<char*> variables = exec_array(environment);
    environ = variables.data();
    execvp(words.at(0).c_str(), exec_array(words).data());
    return 127;
  });
}

ProgramOutcome HostProgram::run() const {
  Pipe output = make_pipe();
  Process program = start(output.writer.get());
  output.writer.close();
  std::string text = read_all(output.reader.get(), SIZE_MAX);
  return {program.wait().code.value_or(128), std::move(text)};
}

ProgramOutcome run_quietly(std::vector<std::string> words, std::vector<std::string> environment,
                           const Caller& caller) {
  return HostProgram{std::move(words), std::move(environment), "/", caller.uid,
                     caller.gid,       caller.groups,          true}
      .run();
}

std::string run_for_secret(const std::string& command, const std::string& directory,
                           const Caller& user) {
  std::vector<std::string> environment = whole_environment();
  std::erase_if(environment, [](const std::string& entry) { return entry.starts_with("HOME="); });
  environment.push_back("HOME=" + user.home);
  const ProgramOutcome outcome =
      HostProgram{
          {"/bin/sh", "-c", command}, environment, directory, user.uid, user.gid, user.groups}
          .run();
  if (outcome.code != 0)
    throw Error(format("from_command exited with {}", outcome.code), "try it in a shell");
  return outcome.output;
}

std::string find_on_host(const std::string& command, const Caller& caller) {
  const auto if_executable = [&](const std::string& path) {
    const std::string full = caller.expand(path);
    return faccessat(AT_FDCWD, full.c_str(), X_OK, AT_EACCESS) == 0 ? full : "";
  };
  if (command.empty()) return {};
  if (command.find('/') != std::string::npos) return if_executable(command);
  const std::string search = environment_variable("PATH");
  for (const std::string_view directory : split(search, ':')) {
    if (std::string path = if_executable(join_path(directory, command)); !path.empty()) return path;
  }
  return {};
}

}  // namespace stockade

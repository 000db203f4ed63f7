#include "engine/run/registry_defaults.h"

#include <unistd.h>

#include <map>

#include "base/clock.h"
#include "base/digest.h"
#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/run/host_environment.h"

namespace stockade::engine {
namespace {

const std::vector<std::string>& question_for(const std::string& tool) {
  static const std::map<std::string, std::vector<std::string>> questions = {
      {"npm",
       {"npm", "config", "get", "registry", "--userconfig=/dev/null",
        "--globalconfig=/dev/null/none", "--no-update-notifier", "--logs-max=0"}},
      {"pip",
       {"python3", "-c",
        "import glob, os, sys\n"
        "sys.path += glob.glob(os.path.dirname(os.__file__) + '/ensurepip/_bundled/pip*') + "
        "glob.glob('/usr/share/python-wheels/pip*')\n"
        "from pip._internal.models.index import PyPI\n"
        "print(PyPI.simple_url, PyPI.file_storage_domain)"}},
      {"go", {"go", "env", "GOPROXY", "GOSUMDB"}}};
  return questions.at(tool);
}

std::vector<std::string> urls_in(std::string text) {
  for (char& letter : text)
    letter = letter == '\n' || letter == ',' || letter == '|' ? ' ' : letter;
  std::vector<std::string> urls;
  for (const std::string_view word : split(text, ' ')) {
    if (word.find('.') != std::string_view::npos)
      urls.push_back(format("{}{}", word.starts_with("http") ? "" : "https://", word));
  }
  return urls;
}

}  // namespace

std::vector<std::string> default_registries_of(const std::string& tool, const Context& context,
                                               const policies::Policy& policy) {
  const Caller& caller = context.caller;
  const std::vector<std::string>& words = question_for(tool);
  const std::string listed = environment_variable("PATH");
  std::vector<std::string_view> trusted;
  std::string version;
  for (const std::string_view directory : split(listed, ':')) {
    const AsCaller as_caller(caller);
    const std::string program = join_path(directory, words[0]);
    if (!directory.starts_with('/') ||
        is_within_tasks_reach(std::string(directory), policy, caller))
      continue;
    struct stat status{};
    const bool has_it = stat(program.c_str(), &status) == 0;
    if (has_it && is_within_tasks_reach(program, policy, caller)) continue;
    trusted.push_back(directory);
    if (has_it && version.empty())
      version = format("{} {}", real_path(program), nanoseconds_of(status.st_ctim));
  }
  if (version.empty()) return {};
  const std::string cache = join_path(context.home.local(), "registries");
  const std::string name = format("{}-{}", tool, sha256_hex(version).substr(0, 16));
  if (const auto known = read_if_present(AT_FDCWD, join_path(cache, name))) return urls_in(*known);
  const ProgramOutcome answer = run_quietly(
      words,
      {"PATH=" + join(trusted, ":"), "HOME=" + caller.home, "GOENV=off", "GOTOOLCHAIN=local"},
      caller);
  const std::string text = answer.code == 0 ? answer.output : "";
  make_directories(cache, S_IRWXU);
  replace_file(open_at(AT_FDCWD, cache, O_PATH).get(), name, text);
  return urls_in(text);
}

}  // namespace stockade::engine

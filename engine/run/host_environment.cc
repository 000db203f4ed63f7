#include "engine/run/host_environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/home_links.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/untrusted.h"

namespace stockade::engine {
namespace {

constexpr const char* kTerminfoInside = "/run/stockade/terminfo";
// A policy that passes LC_ALL passes these too. Listing them in the default policy would change
// every pinned digest.
constexpr std::string_view kRestOfLocale =
    "LC_ADDRESS LC_IDENTIFICATION LC_MEASUREMENT LC_MONETARY LC_NAME LC_PAPER LC_TELEPHONE LOCPATH";

bool names_locale(std::string_view variable) {
  return variable == "LANG" || variable.starts_with("LC_");
}

bool is_of_locale(std::string_view variable) {
  return names_locale(variable) || variable == "LANGUAGE" || variable == "LOCPATH";
}

bool gives_way_to(const Image& image, const std::string& name) {
  if (is_among(name, "TERM COLORTERM NO_COLOR")) return false;
  if (name == "LOCPATH") return true;  // The host's locales are made for the host's C library.
  return std::ranges::any_of(image.environment, [&](const std::string& entry) {
    const std::string own = entry.substr(0, entry.find('='));
    return own == name || (names_locale(own) && is_of_locale(name));
  });
}

// Checks the magic number, so that a link cannot have any other file of the caller's granted.
bool is_terminfo(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  std::array<char, 2> start{};
  if (!file || pread(file.get(), start.data(), start.size(), 0) != 2) return false;
  const std::string_view magic(start.data(), start.size());
  return magic == "\x1a\x01" || magic == "\x1e\x02";
}

// Returns directories in the order in which ncurses searches. A task without an image sees the
// system's directories anyway.
std::vector<std::string> terminfo_directories(const Caller& caller, bool with_system) {
  std::vector<std::string> directories = {environment_variable("TERMINFO"),
                                          caller.expand("~/.terminfo")};
  std::string listed = environment_variable("TERMINFO_DIRS");
  if (with_system) listed += ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo";
  for (const std::string_view directory : split(listed, ':')) directories.emplace_back(directory);
  std::erase_if(directories, [](const std::string& path) { return !path.starts_with('/'); });
  return directories;
}

void add_terminal(HostFindings& found, const policies::Policy& policy, const Variables& passed,
                  const Caller& caller) {
  const std::string name = value_inside("TERM", policy, passed);
  if (name.empty() || name.starts_with('.') || name.find_first_of("/:") != std::string::npos ||
      !passed.contains("TERM") || !value_inside("TERMINFO", policy, passed).empty())
    return;
  const std::string entry = format("{}/{}", name[0], name);
  const std::string by_number = format("{:02x}/{}", static_cast<unsigned char>(name[0]), name);
  for (const std::string& directory : terminfo_directories(caller, !policy.files.image.empty())) {
    for (const std::string& relative : {entry, by_number}) {
      const std::string path = join_path(directory, relative);
      if (!is_terminfo(path)) continue;
      found.read_if_present.insert({real_path(path), join_path(kTerminfoInside, entry)});
      found.env["TERMINFO"] = kTerminfoInside;
      return;
    }
  }
}

// The C library also tries shorter forms of a locale's name, down to the language.
std::string_view language_of(std::string_view locale) {
  return locale.substr(0, locale.find_first_of("_.@"));
}

bool holds_locale(const std::string& directory) {
  return std::ranges::any_of(split("CTYPE COLLATE MESSAGES MONETARY NUMERIC TIME", ' '),
                             [&](std::string_view category) {
                               return !real_path(format("{}/LC_{}", directory, category)).empty();
                             });
}

// Also grants each neighbouring locale that this one's links lead to.
void add_locale(HostFindings& found, const std::string& directory) {
  found.read_if_present.insert({directory});
  const Fd locale = open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
  for (const std::string& name : list_directory(locale.get())) {
    const std::optional<struct stat> status = status_at(locale.get(), name);
    if (!name.starts_with("LC_") || !status || !S_ISLNK(status->st_mode)) continue;
    const std::string other =
        parent_path(normal_path(join_path(directory, read_link(locale.get(), name))));
    if (parent_path(other) == parent_path(directory) && holds_locale(other))
      found.read_if_present.insert({other});
  }
}

void add_locales(HostFindings& found, const policies::Policy& policy, const Variables& passed,
                 const Caller& caller) {
  if (!passed.contains("LOCPATH") || policy.process.env.contains("LOCPATH")) return;
  std::set<std::string_view> languages;
  for (const Variables* variables : {&passed, &policy.process.env}) {
    for (const auto& [name, value] : *variables) {
      if (names_locale(name)) languages.insert(language_of(value));
    }
  }
  for (const std::string_view listed : split(passed.at("LOCPATH"), ':')) {
    const std::string parent = normal_path(listed);
    const Fd directory(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!parent.starts_with('/') || !directory) continue;
    for (const std::string& name : list_directory(directory.get())) {
      const std::string path = join_path(parent, name);
      if (languages.contains(language_of(name)) && !is_reserved_inside(path) &&
          holds_locale(path) && !is_within_tasks_reach(path, policy, caller))
        add_locale(found, path);
    }
  }
}

}  // namespace

Variables passed_variables(const policies::ProcessPolicy& process,
                           const std::optional<Image>& image) {
  Variables passed;
  std::set<std::string> names = process.pass_env;
  if (names.contains("LC_ALL")) {
    for (const std::string_view name : split(kRestOfLocale, ' ')) names.emplace(name);
  }
  for (const std::string& name : names) {
    const char* value = std::getenv(name.c_str());
    if (value && (!image || process.pass_env_by_user.contains(name) || !gives_way_to(*image, name)))
      passed[name] = value;
  }
  return passed;
}

std::string value_inside(const std::string& name, const policies::Policy& policy,
                         const Variables& passed) {
  for (const Variables* variables : {&policy.process.env, &passed}) {
    if (const auto entry = variables->find(name); entry != variables->end()) return entry->second;
  }
  return {};
}

bool is_within_tasks_reach(const std::string& path, const policies::Policy& policy,
                           const Caller& caller) {
  const std::vector<std::string> untrusted = policies::untrusted_directories(policy.files, caller);
  try {
    refuse_planted_link(path, untrusted);
  } catch (const Error&) {
    return true;
  }
  const std::string real = real_path(path);
  return std::ranges::any_of(untrusted, [&](const std::string& directory) {
    return !directory.empty() && path_within(real, directory);
  });
}

void add_terminal_and_locale(HostFindings& found, const policies::Policy& policy,
                             const Variables& passed, const Caller& caller) {
  add_terminal(found, policy, passed, caller);
  add_locales(found, policy, passed, caller);
}

}  // namespace stockade::engine

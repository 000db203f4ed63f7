#include "engine/git/settings_inside.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "policies/credential_shapes.h"
#include "policies/untrusted.h"
#include "store/files/git_config.h"

namespace stockade::engine {
namespace {

constexpr size_t kLargestRuleFile = 256 << 10;

// Every setting of these sections passes, unless kNeverPassed has its key.
constexpr std::string_view kPassedSections =
    "add advice am apply author blame checkout clean color column commit committer diff feature "
    "grep i18n index init log merge pretty pull rebase rerere revert stash status tag versionsort";
// These name a program, a key or a file of the host's.
constexpr std::string_view kNeverPassed =
    "external forcesignannotated gpgsign guitool ignorerevsfile orderfile showsignature template "
    "templatedir tool verifysignatures";
constexpr std::string_view kPassedSettings =
    "branch.autosetupmerge branch.autosetuprebase branch.sort core.abbrev core.autocrlf "
    "core.commentchar core.eol core.quotepath core.safecrlf core.whitespace fetch.prune "
    "fetch.prunetags format.pretty help.autocorrect push.autosetupremote push.default "
    "push.followtags submodule.recurse user.email user.name";
constexpr std::string_view kDriverCommands = "clean command driver process smudge textconv";

struct HostSetting {
  std::string section;
  std::string subsection;
  std::string key;
  std::string value;

  std::string name() const { return format("{}.{}", section, key); }
  bool is_of_driver() const {
    return !subsection.empty() && is_among(section, "diff filter merge");
  }
};

std::string quoted_for_git(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

class SettingsCopier {
 public:
  SettingsCopier(const policies::FilePolicy& files, const Caller& caller)
      : files_(files), caller_(caller) {
    const AsCaller as_caller(caller);
    untrusted_ = policies::untrusted_directories(files, caller);
  }

  void add_to(HostFindings& found) {
    read_settings();
    const std::string user = caller_.name.empty() ? "user" : caller_.name;
    write({"user", "", "name", user});
    write({"user", "", "email", user + "@localhost"});
    for (const HostSetting& setting : settings_) {
      if (passes(setting)) write(setting);
    }
    for (const auto& [key, variable] :
         {std::pair("name", "GIT_AUTHOR_NAME"), {"email", "GIT_AUTHOR_EMAIL"}})
      write({"user", "", key, environment_variable(variable)});
    add_rules(found, "excludesfile", "ignore");
    add_rules(found, "attributesfile", "attributes");
    found.create["/etc/gitconfig"] = text_;
    found.env["GIT_CONFIG_SYSTEM"] = "/etc/gitconfig";  // A git outside /usr looks elsewhere.
  }

 private:
  // Whether a task could have written the file, or a link on the way to it.
  bool is_untrusted(const std::string& path) const try {
    const AsCaller as_caller(caller_);
    refuse_planted_link(path, untrusted_);
    return std::ranges::any_of(untrusted_, [&](const std::string& directory) {
      return !directory.empty() && path_within(real_path(path), directory);
    });
  } catch (const Error&) {
    return true;
  }

  // In another user's workspace, root's git would run as that user, and have that user's settings.
  std::string list_settings() const {
    const HostGit git(caller_, files_);
    const std::vector<std::string> list = {"config", "--list", "--null", "--show-scope",
                                           "--show-origin"};
    const std::string workspace = caller_.expand(files_.workspace.path);
    if (git.home_for(workspace) == caller_.home) {
      if (HostGit::Outcome outcome = git.ask(workspace, list); outcome.code == 0)
        return std::move(outcome.output);
    }
    return git.ask("/", list).output;
  }

  // Each setting is its scope, its origin, and its name with a line break and any value.
  void read_settings() {
    constexpr std::string_view kFileOrigin = "file:";
    const std::string listing = list_settings();
    const std::vector<std::string_view> fields = split(listing, '\0');
    for (size_t at = 0; at + 2 < fields.size(); at += 3) {
      if (!is_among(fields[at], "system global") || !fields[at + 1].starts_with(kFileOrigin))
        continue;
      const size_t end = fields[at + 2].find('\n');
      const std::string name(fields[at + 2].substr(0, end));
      if (!is_among(name, "user.name user.email") &&
          is_untrusted(std::string(fields[at + 1].substr(kFileOrigin.size()))))
        continue;
      const size_t first = name.find('.');
      const size_t last = name.rfind('.');
      settings_.push_back(
          {name.substr(0, first), first == last ? "" : name.substr(first + 1, last - first - 1),
           name.substr(last + 1),
           end == std::string_view::npos ? "true" : std::string(fields[at + 2].substr(end + 1))});
    }
  }

  // Any word but a placeholder or the name of an action could be a key.
  bool can_run(const std::string& command) const {
    const std::vector<std::string_view> words = split(command, ' ');
    const auto is_plain = [](std::string_view word) {
      return (word.size() == 2 && word[0] == '%') ||
             is_among(word, "- -- --skip clean diff filter-process merge smudge");
    };
    const auto is_installed = [&](const char* directory) {
      return real_path(format("{}/{}", directory, words[0])).starts_with("/usr/");
    };
    return files_.image.empty() && !words.empty() &&
           std::all_of(words.begin() + 1, words.end(), is_plain) &&
           std::ranges::any_of(std::array{"/usr/local/bin", "/usr/bin"}, is_installed);
  }

  bool passes(const HostSetting& setting) const {
    if (setting.is_of_driver()) {
      return std::ranges::none_of(settings_,
                                  [&](const HostSetting& other) {
                                    return other.section == setting.section &&
                                           other.subsection == setting.subsection &&
                                           is_among(other.key, kDriverCommands) &&
                                           !can_run(other.value);
                                  }) &&
             is_among(setting.key,
                      format("{} binary name recursive required xfuncname", kDriverCommands));
    }
    // An alias that sets an option or names an address could hold a token.
    if (setting.section == "alias") {
      return !setting.value.starts_with('!') && !setting.value.starts_with('-') &&
             setting.value.find("://") == std::string::npos && !policies::has_token(setting.value);
    }
    if (!setting.subsection.empty() && setting.section != "color") return false;
    return is_among(setting.name(), kPassedSettings) ||
           (is_among(setting.section, kPassedSections) && !is_among(setting.key, kNeverPassed));
  }

  void write(const HostSetting& setting) {
    if (setting.section == "user" && setting.value.empty()) return;
    text_ += format("[{}{}]\n\t{} = {}\n", setting.section,
                    setting.subsection.empty() ? "" : " " + quoted_for_git(setting.subsection),
                    setting.key, quoted_for_git(setting.value));
  }

  void add_rules(HostFindings& found, const std::string& key, const std::string& usual_name) {
    const std::string config_home = environment_variable("XDG_CONFIG_HOME");
    std::string path = format(
        "{}/git/{}", config_home.empty() ? caller_.home + "/.config" : config_home, usual_name);
    for (const HostSetting& setting : settings_) {
      if (setting.section == "core" && setting.key == key)
        path = store::resolve_git_path(setting.value, caller_.expand(files_.workspace.path),
                                       caller_.home);
    }
    if (is_untrusted(path)) return;
    const AsCaller as_caller(caller_);
    const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file || !S_ISREG(status_of(file.get()).st_mode)) return;
    const std::string inside = "/etc/git-" + usual_name;
    found.create[inside] = read_named(file.get(), path, kLargestRuleFile);
    write({"core", "", key, inside});
  }

  const policies::FilePolicy& files_;
  const Caller& caller_;
  std::vector<std::string> untrusted_;
  std::vector<HostSetting> settings_;
  std::string text_;
};

}  // namespace

void add_git_settings(HostFindings& found, const policies::FilePolicy& files,
                      const Caller& caller) {
  SettingsCopier(files, caller).add_to(found);
}

}  // namespace stockade::engine

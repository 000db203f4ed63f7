#include "store/files/git_config.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/glob.h"
#include "base/os/caller.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {
namespace {

constexpr std::string_view kCommandSettings =
    "core.fsmonitor core.editor core.pager core.sshcommand core.askpass core.gitproxy "
    "core.alternaterefscommand credential.helper diff.external diff.command diff.textconv "
    "filter.clean filter.smudge filter.process gpg.program gpg.defaultkeycommand hook.command "
    "interactive.difffilter merge.driver remote.uploadpack remote.receivepack sequence.editor "
    "submodule.update trailer.cmd trailer.command";
constexpr std::string_view kOtherSettings =
    "core.excludesfile core.hookspath init.templatedir include.path "
    "includeif.path";

// The syntax of git-config(1). It stops at the first error, where git would refuse the file.
class ConfigParser {
 public:
  explicit ConfigParser(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  }

  // Moves to the next setting. Returns false if there is none.
  bool next() {
    while (!rest_.empty()) {
      if (std::isalpha(static_cast<unsigned char>(rest_.front())) != 0) {
        name = section_ + "." + take_word("-");
        take_blanks();
        value = take_if('=') ? take_value() : "";
        return true;
      }
      const char c = take();
      if (c == '#' || c == ';') {
        skip_line();
      } else if (c == '[' ? !take_header() : std::isspace(static_cast<unsigned char>(c)) == 0) {
        return false;
      }
    }
    return false;
  }

  std::string name;
  std::string subsection;
  std::string value;

 private:
  char take() {  // The end of the text reads as line breaks.
    if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
    if (rest_.empty()) return '\n';
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }
  bool take_if(char c) { return rest_.starts_with(c) && take() == c; }
  void take_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
  }
  void skip_line() { rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size())); }

  std::string take_word(std::string_view marks) {
    std::string word;
    while (!rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_.front())) != 0 ||
                              marks.find(rest_.front()) != std::string_view::npos))
      word += take();
    return lower_case(word);
  }

  bool take_header() {
    const std::string word = take_word("-.");
    section_ = word.substr(0, word.find('.'));
    subsection = word.substr(std::min(section_.size() + 1, word.size()));
    take_blanks();
    if (!take_if('"')) return take_if(']');
    for (char c = take(); c != '"'; c = take()) {
      if (c == '\n') return false;
      subsection += c == '\\' ? take() : c;
    }
    return take_if(']');
  }

  std::string take_value() {
    std::string text;
    size_t length = 0;  // Without the blanks at the end.
    bool is_quoted = false;
    for (char c = take(); c != '\n'; c = take()) {
      if (!is_quoted && (c == '#' || c == ';')) {
        skip_line();
      } else if (!is_quoted && (c == ' ' || c == '\t')) {
        if (!text.empty()) text += c;
      } else {
        if (c == '"') {
          is_quoted = !is_quoted;
        } else if (c != '\\') {
          text += c;
        } else if (c = take(); c != '\n') {
          text += c == 'n' ? '\n' : c == 't' ? '\t' : c == 'b' ? '\b' : c;
        }
        length = text.size();
      }
    }
    return text.substr(0, length);
  }

  std::string_view rest_;
  std::string section_;
};

}  // namespace

bool is_git_command(std::string_view name) {
  return is_among(name, kCommandSettings) || name.starts_with("pager.");
}

std::string resolve_git_path(std::string_view path, const std::string& base,
                             const std::string& home) {
  if (!path.starts_with('~')) return normal_path(join_path(base, path));
  const size_t slash = std::min(path.find('/'), path.size());
  try {
    const std::string start =
        slash == 1 ? home : Caller::named(std::string(path.substr(1, slash - 1))).home;
    return normal_path(start + std::string(path.substr(slash)));
  } catch (const Error&) {
    return normal_path(join_path(base, path));  // There is no such user.
  }
}

std::vector<GitSetting> GitConfigReader::read(const std::vector<std::string>& paths) {
  seen_.clear();
  for (const std::string& path : paths) read_file(path, true);
  return std::exchange(settings_, {});
}

void GitConfigReader::read_file(const std::string& path, bool is_in_force) {
  constexpr size_t kMostFiles = 200;
  constexpr size_t kMostSettings = 10'000;
  if (seen_.size() == kMostFiles || !seen_.emplace(path, is_in_force).second) return;
  const std::string text = read_(path);
  if (!text.empty()) settings_.push_back({path});
  for (ConfigParser parser(text); settings_.size() < kMostSettings && parser.next();) {
    const std::string& name = parser.name;
    const bool is_wanted =
        is_git_command(name) ||
        (is_among(name, kOtherSettings) && (parser.subsection.empty() || name == "includeif.path"));
    // A helper that is written out as a script may hold a password.
    if (!is_wanted || parser.value.empty() ||
        (name == "credential.helper" && parser.value.starts_with('!')))
      continue;
    settings_.push_back({path, name, parser.value, is_in_force});
    if (!name.starts_with("include")) continue;
    read_file(resolve_git_path(parser.value, parent_path(path), home_),
              is_in_force && (name == "include.path" || holds(parser.subsection, path)));
  }
}

bool GitConfigReader::holds(std::string_view condition, const std::string& origin) const {
  constexpr std::string_view kBranchLead = "ref: refs/heads/";
  const std::string_view kind = condition.substr(0, condition.find(':'));
  if (git_directory_.empty() || kind == condition) return false;
  std::string pattern(condition.substr(kind.size() + 1));
  if (pattern.ends_with('/')) pattern += "**";
  if (kind == "onbranch") {
    const std::string head = read_(join_path(git_directory_, "HEAD"));
    return head.starts_with(kBranchLead) && matches(pattern, trim(head.substr(kBranchLead.size())));
  }
  if (pattern.starts_with('~') || pattern.starts_with("./"))
    pattern = resolve_git_path(pattern, parent_path(origin), home_);
  if (!pattern.starts_with('/')) pattern = "/**/" + pattern;
  if (kind == "gitdir/i") return matches(lower_case(pattern), lower_case(git_directory_));
  return kind == "gitdir" && matches(pattern, git_directory_);
}

}  // namespace stockade::store

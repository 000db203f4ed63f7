#include "client/invocation.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/text.h"

namespace stockade {
namespace {

using Verb = Invocation::Verb;

struct VerbEntry {
  std::string_view name;
  Verb verb;
  std::string_view usage;
  std::string_view help;
};

constexpr auto kVerbs = std::to_array<VerbEntry>({
    {"run", Verb::kRun, "[OPTIONS] -- COMMAND...", "Run a command, confined"},
    {"doctor", Verb::kDoctor, "[OPTIONS]",
     "Try each layer on this host, and say how to get the rest"},
    {"validate", Verb::kValidate, "[OPTIONS] PATH...", "Check a policy"},
    {"digest", Verb::kDigest, "[OPTIONS] PATH...", "Print the digest of a policy's meaning"},
});

Invocation showing(std::string text) {
  return {.verb = Verb::kShow, .text_to_show = std::move(text)};
}

std::string overview() {
  std::string text =
      "Stockade runs an untrusted command or agent in a Linux sandbox.\n\n"
      "Usage: stockade COMMAND [OPTIONS]\n\n";
  for (const VerbEntry& entry : kVerbs) text += format("  {:<10}{}\n", entry.name, entry.help);
  return text + "\nFor a command's options: stockade COMMAND --help\n";
}

const VerbEntry& find_verb(const std::string& word) {
  const auto* entry = std::ranges::find(kVerbs, word, &VerbEntry::name);
  if (entry != kVerbs.end()) return *entry;
  std::vector<std::string> names;
  names.reserve(kVerbs.size());
  for (const VerbEntry& known : kVerbs) names.emplace_back(known.name);
  const std::optional<std::string> meant = closest(word, names);
  throw Error(format("unknown command \"{}\"", word),
              meant ? format("did you mean \"{}\"?", *meant)
                    : format("this version of Stockade has: {}", join(names, ", ")));
}

// Each use takes one word, whatever it looks like.
CLI::Option* add_text_option(CLI::App& app, std::string_view flag, std::string_view placeholder,
                             std::string_view help) {
  return app.add_option(std::string(flag), CLI::callback_t(), std::string(help))
      ->type_name(std::string(placeholder))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

class Parser {
 public:
  explicit Parser(const VerbEntry& entry) : entry_(entry), app_(std::string(entry.help)) {
    invocation_.verb = entry.verb;
    app_.allow_extras();
    app_.add_flag("--json", invocation_.json, "Report as JSON, on stdout");
    app_.add_flag("-q,--quiet", invocation_.quiet, "Say nothing but errors");
    if (entry.verb == Verb::kDoctor) return;
    policy_ =
        add_text_option(app_, "--policy", "FILE|NAME", "A policy; several are merged in order");
    if (entry.verb == Verb::kRun) {
      result_ = add_text_option(app_, "--result", "FILE", "Write how the task ended, as JSON");
      digest_ = add_text_option(app_, "--digest", "SHA256", "Refuse any other policy");
    }
    for (const Key& key : policy_keys()) add_key(key);
  }

  Invocation parse(std::vector<std::string> words) {
    const auto dashes = std::ranges::find(words, "--");
    const std::vector<std::string> after(std::next(dashes, dashes == words.end() ? 0 : 1),
                                         words.end());
    words.erase(dashes, words.end());
    try {
      std::ranges::reverse(words);
      app_.parse(words);
    } catch (const CLI::CallForHelp&) {
      return showing(help());
    } catch (const CLI::ParseError& error) {
      throw Error(error.what(), see_help());
    }
    take_options();
    take_operands(app_.remaining(), after);
    return std::move(invocation_);
  }

 private:
  void add_key(const Key& key) {
    if (key.flag.empty()) return;
    CLI::Option* option =
        key.binding.shape == Key::Shape::kSwitch
            ? app_.add_flag(std::string(key.flag))->description(std::string(key.help))
            : add_text_option(app_, key.flag, key.placeholder, key.help);
    keys_.emplace_back(&key, option->group("Policy (a flag replaces a value and adds to a list)"));
  }

  std::string help() {
    app_.get_formatter()->column_width(36);
    const std::string text = app_.help();
    return format("{}\n\nUsage: stockade {} {}\n{}", entry_.help, entry_.name, entry_.usage,
                  text.substr(text.find("\nOptions:")));
  }

  std::string see_help() const { return format("see stockade {} --help", entry_.name); }

  void take_options() {
    if (policy_) invocation_.policy.files = policy_->results();
    if (result_ && *result_) invocation_.result_file = result_->results().back();
    if (digest_ && *digest_) invocation_.digest = digest_->results().back();
    for (const auto& [key, option] : keys_) {
      for (const std::string& text : option->results())
        invocation_.policy.flags.push_back({key, text});
    }
  }

  void take_operands(std::vector<std::string> operands, const std::vector<std::string>& after) {
    const bool is_run = entry_.verb == Verb::kRun;
    for (const std::string& word : operands) {
      if (word.starts_with('-')) throw unknown_option(word.substr(0, word.find('=')));
      if (is_run) {
        throw Error(format("\"{}\" is neither an option nor after --", word),
                    "put -- before the command, as in: stockade run -- make test");
      }
    }
    if (is_run) {
      if (after.empty()) throw Error("there is no command to run", "stockade run -- COMMAND...");
      invocation_.command = after;
      return;
    }
    operands.insert(operands.end(), after.begin(), after.end());
    if (entry_.verb == Verb::kDoctor) {
      if (!operands.empty()) throw Error("doctor takes no operand", see_help());
      return;
    }
    std::vector<std::string>& files = invocation_.policy.files;
    files.insert(files.begin(), operands.begin(), operands.end());
    if (files.empty()) throw Error("no policy is named", format("stockade {} PATH", entry_.name));
  }

  Error unknown_option(const std::string& flag) const {
    std::vector<std::string> flags;
    for (const CLI::Option* option : app_.get_options()) flags.push_back(option->get_name());
    const std::optional<std::string> meant = closest(flag, flags);
    return Error(format("this version of Stockade has no option {} for {}", flag, entry_.name),
                 meant ? format("did you mean {}?", *meant) : see_help());
  }

  const VerbEntry& entry_;
  CLI::App app_;
  Invocation invocation_;
  CLI::Option* policy_ = nullptr;
  CLI::Option* result_ = nullptr;
  CLI::Option* digest_ = nullptr;
  std::vector<std::pair<const Key*, CLI::Option*>> keys_;
};

}  // namespace

Invocation parse_command_line(std::vector<std::string> words) {
  // These may come before the verb too.
  const auto verb = std::ranges::find_if(
      words, [](const std::string& w) { return w != "--quiet" && w != "-q" && w != "--json"; });
  if (verb == words.end()) throw Error("no command is given", "see stockade --help");
  if (*verb == "--help" || *verb == "-h" || *verb == "help") return showing(overview());
  if (*verb == "--version") return showing(format("stockade {}\n", STOCKADE_VERSION));
  const VerbEntry& entry = find_verb(*verb);
  words.erase(verb);
  return Parser(entry).parse(std::move(words));
}

std::optional<std::string> find_result_file(const std::vector<std::string>& words) {
  std::optional<std::string> file;
  const auto end = std::ranges::find(words, "--");
  for (auto word = std::find(words.begin(), end, "run"); word != end; ++word) {
    if (word->starts_with("--result=")) file = word->substr(word->find('=') + 1);
    if (*word == "--result" && word + 1 != end) file = word[1];
  }
  return file;
}

}  // namespace stockade

#include "cli/invocation.h"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/console.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "engine/rootless_store.h"
#include "policies/keys.h"

namespace stockade::cli {
namespace {

// tools/manual_page.sh and the bash completion take each indented line here for a command.
std::string overview() {
  using enum Subcommand::Group;
  std::string text =
      "Stockade runs an untrusted command or agent in a Linux sandbox.\n\n"
      "Usage: stockade COMMAND [OPTIONS]\n";
  for (const auto& [group, heading] : {std::pair{kAgents, "Run a coding agent"},
                                       {kDaily, "Run a task and review its work"},
                                       {kTasks, "Work with live and stored tasks"},
                                       {kNetwork, "Answer a task's requests for the network"},
                                       {kEvidence, "Share and verify a task's record"},
                                       {kPolicies, "Write policies"},
                                       {kHarnesses, "Build harnesses"},
                                       {kMeasuring, "Measure and improve harnesses"},
                                       {kHosting, "Serve tasks and keep images"}}) {
    text += format("\n{}:\n", heading);
    for (const Subcommand& subcommand : subcommands()) {
      if (subcommand.group == group)
        text += format("  {:<12}{}\n", subcommand.name, subcommand.help);
    }
  }
  return text +
         "\nA task is named by its id, a unique prefix of that, its --name, or \"last\".\n"
         "For a command's options and an example: stockade COMMAND --help\n";
}

Invocation showing(std::string text) {
  return {{}, nullptr, std::move(text)};
}

const Subcommand& find_subcommand(const std::string& word) {
  const auto subcommand = std::ranges::find(subcommands(), word, &Subcommand::name);
  if (subcommand != subcommands().end()) return *subcommand;
  if (const Subcommand* agent = users_agent_command(word)) return *agent;
  std::vector<std::string> names;
  for (const Subcommand& known : subcommands()) names.emplace_back(known.name);
  const std::optional<std::string> meant = closest(word, names);
  throw Error(format("unknown command \"{}\"", word),
              meant ? format("did you mean \"{}\"?", *meant)
                    : format("this version of Stockade has: {}", join(names, ", ")));
}

std::string_view flag_in(std::string_view word) {
  return word.substr(0, word.find('='));
}

// `names` is an option's spellings, such as "-o,--output".
bool is_one_of_names(std::string_view names, std::string_view flag) {
  return flag.starts_with('-') && std::ranges::count(split(names, ','), flag) > 0;
}

bool declares(const Subcommand& subcommand, std::string_view flag) {
  const auto has_flag = [&](const auto& option) { return is_one_of_names(option.flag, flag); };
  return is_among(flag, "--json -q --quiet") || std::ranges::any_of(subcommand.options, has_flag) ||
         (subcommand.takes_policy &&
          (flag == "--policy" || std::ranges::any_of(policies::policy_keys(), has_flag)));
}

// Parses the words that follow one command's name.
class Parser {
 public:
  // Declaring an option to CLI11 takes longer than parsing it, and delays every task's start. So
  // only the options in `words` are declared, unless help or a spelling suggestion needs them all.
  Parser(const Subcommand& subcommand, const std::vector<std::string>& words)
      : subcommand_(subcommand), app_(std::string(subcommand.help)) {
    invocation_.subcommand = &subcommand;
    invocation_.name = subcommand.name;
    invocation_.usage = subcommand.usage;
    app_.allow_extras();
    app_.add_flag("--json", invocation_.json, "Report as JSON, on stdout");
    app_.add_flag("-q,--quiet", invocation_.quiet, "Say nothing but errors");
    const bool needs_all = std::ranges::any_of(
        words.begin(), std::ranges::find(words, "--"), [&](const std::string& word) {
          return word.starts_with('-') && !declares(subcommand, flag_in(word));
        });
    const auto is_needed = [&](std::string_view names) {
      return needs_all || std::ranges::any_of(words, [&](const std::string& word) {
               return is_one_of_names(names, flag_in(word));
             });
    };
    for (const Subcommand::Option& option : subcommand.options) {
      if (is_needed(option.flag)) options_.push_back(add(option));
    }
    if (!subcommand.takes_policy) return;
    policy_ = add({"--policy", "FILE|NAME", "A policy; several are merged in order"});
    for (const policies::Key& key : policies::policy_keys()) {
      if (key.flag.empty() || !is_needed(key.flag)) continue;
      keys_.emplace_back(&key, add({key.flag, key.placeholder, key.help})
                                   ->group("Policy (a flag replaces a value and adds to a list)"));
    }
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
      throw Error(error.what(), format("see stockade {} --help", subcommand_.name));
    }
    take_options();
    take_operands(app_.remaining(), after);
    return std::move(invocation_);
  }

 private:
  // An option with a value takes exactly one word each time, even a word that starts with a dash.
  CLI::Option* add(const Subcommand::Option& option) {
    const std::string flag(option.flag);
    if (option.placeholder.empty())
      return app_.add_flag(flag)->description(std::string(option.help))->disable_flag_override();
    return app_.add_option(flag, CLI::callback_t(), std::string(option.help))
        ->type_name(std::string(option.placeholder))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  std::string usage() const {
    return format("stockade {} {}", subcommand_.name, subcommand_.usage);
  }

  std::string help() {
    app_.get_formatter()->column_width(36);
    const std::string text = app_.help();
    const std::vector<std::string_view> examples = split(subcommand_.example, '\n');
    return format("{}\n\nUsage: {}\n\nExample{}:\n  {}\n{}", subcommand_.help, usage(),
                  examples.size() > 1 ? "s" : "", join(examples, "\n  "),
                  text.substr(text.find("\nOptions:")));
  }

  void take_options() {
    for (const CLI::Option* option : options_) {
      if (*option) invocation_.options[option->get_name()] = option->results();
    }
    if (policy_) invocation_.policy.files = policy_->results();
    for (const auto& [key, option] : keys_) {
      for (const std::string& text : option->results())
        invocation_.policy.set(std::string(key->name), text);
    }
  }

  void take_operands(std::vector<std::string> operands, const std::vector<std::string>& after) {
    for (const std::string& word : operands) {
      if (word.starts_with('-') && word != "-")
        throw unknown_option(word.substr(0, word.find('=')));
    }
    if (subcommand_.takes_command) {
      invocation_.command = after;
    } else {
      operands.insert(operands.end(), after.begin(), after.end());
    }
    if (operands.size() > subcommand_.most_operands) {
      throw Error(
          format("\"{}\" is not expected here", operands[subcommand_.most_operands]),
          subcommand_.takes_command ? "put -- before the command, as in: " + usage() : usage());
    }
    if (operands.size() < subcommand_.least_operands) throw Error("an operand is missing", usage());
    invocation_.operands = std::move(operands);
  }

  Error unknown_option(const std::string& flag) const {
    std::vector<std::string> flags;
    for (const CLI::Option* option : app_.get_options()) flags.push_back(option->get_name());
    const std::optional<std::string> meant = closest(flag, flags);
    if (subcommand_.group == Subcommand::Group::kAgents && subcommand_.takes_command)
      return Error(format("{} is no option of Stockade's", flag),
                   format("{}if it is for {}, put it after --",
                          meant ? format("did you mean {}? Or ", *meant) : "", subcommand_.name));
    return Error(format("this version of Stockade has no option {} for {}", flag, subcommand_.name),
                 meant ? format("did you mean {}?", *meant)
                       : format("see stockade {} --help", subcommand_.name));
  }

  const Subcommand& subcommand_;
  CLI::App app_;
  Invocation invocation_;
  std::vector<CLI::Option*> options_;
  CLI::Option* policy_ = nullptr;
  std::vector<std::pair<const policies::Key*, CLI::Option*>> keys_;
};

// Returns the name of the one task that the command is about, or "".
std::string task_named_in(const Invocation& invocation) {
  const std::vector<std::string>& operands = invocation.operands;
  const std::string& name = invocation.name;
  if (const auto task = invocation.value("--keep-for")) return *task;
  if (operands.empty()) return {};
  if (name == "grant" &&
      (invocation.has("--allow") || invocation.has("--read") || invocation.has("--publish")))
    return operands[0];
  if (is_among(name,
               "apply attach audit checkpoint diff exec export fork logs report resume "
               "revoke send show sync turns undo verify wait"))
    return operands[0];
  if (is_among(name, "grant deny")) return operands[0].substr(0, operands[0].rfind('-'));
  if (name == "image" && operands[0] == "commit" && operands.size() > 1) return operands[1];
  for (const std::string& operand : name == "cp" ? operands : std::vector<std::string>()) {
    if (const size_t colon = operand.find(':'); colon < operand.find('/'))
      return operand.substr(0, colon);
  }
  return {};
}

}  // namespace

void Invocation::expand_home(const Caller& caller) {
  const auto expand = [&](std::string& word) {
    if (word.starts_with("~/")) word.replace(0, 1, caller.home);
  };
  for (auto& [flag, given] : options) {
    const auto names_files = [&](const Subcommand::Option& option) {
      return option.placeholder == "FILE" && is_one_of_names(option.flag, flag);
    };
    if (std::ranges::any_of(subcommand->options, names_files)) std::ranges::for_each(given, expand);
  }
  std::ranges::for_each(std::span(operands).first(subcommand->takes_text ? 1 : operands.size()),
                        expand);
}

Invocation parse_command_line(std::vector<std::string> words) {
  // These three flags may come before the command's name too.
  const auto word = std::ranges::find_if(
      words, [](const std::string& w) { return w != "--quiet" && w != "-q" && w != "--json"; });
  if (word == words.end()) throw Error("no command is given", "see stockade --help");
  if (*word == "--help" || *word == "-h" || *word == "help") return showing(overview());
  if (*word == "--version") return showing(format("stockade {}\n", STOCKADE_VERSION));
  const Subcommand& subcommand = find_subcommand(*word);
  words.erase(word);
  // To `image build`, -f names a file.
  if (subcommand.name == "image" && std::ranges::count(words, "build") == 0)
    std::ranges::replace(words, std::string("-f"), std::string("--force"));
  return Parser(subcommand, words).parse(words);
}

engine::Context context_for(const Invocation& invocation) {
  engine::Context context = engine::Context::of_this_process();
  context.notify = [quiet = invocation.quiet](const engine::Notice& notice) {
    if (notice.show == engine::Notice::Show::kUnlessQuiet && quiet) return;
    if (notice.show == engine::Notice::Show::kOnTerminal && isatty(STDERR_FILENO) != 1) return;
    tell(notice.text, notice.cure);
  };
  if (!is_among(invocation.name, "launcher setup token")) context.use_launcher();
  const std::string task = task_named_in(invocation);
  // With --from, each of the two tasks may be in either store.
  const bool compares = invocation.name == "diff" && invocation.has("--from");
  return task.empty() || compares ? context : engine::store_of_task(context, task);
}

bool asks_for_json(const std::vector<std::string>& words) {
  const auto end = std::ranges::find(words, "--");
  return std::find(words.begin(), end, "--json") != end;
}

std::optional<std::string> find_result_file(const std::vector<std::string>& words) {
  std::optional<std::string> file;
  const auto end = std::ranges::find(words, "--");
  for (auto word = words.begin(); word != end; ++word) {
    if (word->starts_with("--result=")) file = word->substr(word->find('=') + 1);
    if (*word == "--result" && word + 1 != end) file = word[1];
  }
  return file;
}

}  // namespace stockade::cli

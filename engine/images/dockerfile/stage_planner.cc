#include "engine/images/dockerfile/stage_planner.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/images/file_mode.h"
#include "engine/images/go_duration.h"
#include "engine/run/image_choice.h"
#include "policies/units.h"

namespace stockade::engine {
namespace {

constexpr const char* kUsualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Error not_supported(const std::string& what, std::string cure = "take it out") {
  return Error(format("Stockade does not support {}", what), std::move(cure));
}

uint32_t number_in(const std::string& text, std::string_view what, uint32_t most = 65535) {
  const std::optional<uint32_t> number = parse_number<uint32_t>(text);
  if (!number || *number > most)
    throw Error(format("{} is no {}", text, what), format("write a number up to {}", most));
  return *number;
}

bool is_switched_on(const std::optional<std::string>& value) {
  if (value && !value->empty() && !is_among(lower_case(*value), "true false 1 0"))
    throw Error(format("{} is neither true nor false", *value), "write one of those");
  return value && (value->empty() || is_among(lower_case(*value), "true 1"));
}

bool is_git_address(const std::string& source) {
  const std::string place = source.substr(0, source.find_first_of("#?"));
  return source.starts_with("git@") || source.starts_with("git://") ||
         source.starts_with("ssh://") || (is_url(source) && place.ends_with(".git"));
}

}  // namespace

std::pair<std::string, std::optional<std::string>> split_assignment(std::string_view word) {
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos) return {std::string(word), std::nullopt};
  return {std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

StagePlanner::StagePlanner(Surroundings surroundings, BuildPlan::Stage base,
                           BuildVariables arguments)
    : around_(std::move(surroundings)), stage_(std::move(base)) {
  if (!variables().contains("PATH")) set_variable(stage_.settings, "PATH", kUsualPath);
  arguments_ = std::move(arguments);
}

BuildVariables StagePlanner::variables() const {
  constexpr size_t kMostBytes = 2 << 20;  // No program could start with more.
  BuildVariables all = arguments_;
  for (const std::string& entry : texts_in(Object{{"config", stage_.settings}}, "Env")) {
    auto [name, value] = split_assignment(entry);
    all[name] = value.value_or("");
  }
  size_t bytes = 0;
  for (const auto& [name, value] : all) bytes += name.size() + value.size();
  if (bytes > kMostBytes) throw Error("the variables have more than 2MiB", "set fewer");
  return all;
}

std::string StagePlanner::expand(std::string_view word) const {
  const bool has_variable = word.find('$') != std::string_view::npos;
  return expand_word(word, has_variable ? variables() : BuildVariables(), around_.file.escape);
}

std::optional<std::string> StagePlanner::flag(const Instruction& instruction,
                                              std::string_view name) const {
  std::optional<std::string> found;
  for (const std::string& one : instruction.flags) {
    if (const auto [key, value] = split_assignment(one); key == name)
      found = expand(value.value_or(""));
  }
  return found;
}

StagePlanner::Words StagePlanner::operands(const Instruction& instruction) const {
  Words words = instruction.list.value_or(raw_words(instruction.rest, around_.file.escape));
  for (std::string& word : words) word = expand(word);
  return words;
}

StagePlanner::Words StagePlanner::command_of(const Instruction& instruction) const {
  if (instruction.list || instruction.rest.empty()) return instruction.list.value_or(Words());
  Words command = texts_in(Object{{"config", stage_.settings}}, "Shell");
  if (command.empty()) command = {"/bin/sh", "-c"};
  const bool is_one_heredoc =
      instruction.heredocs.size() == 1 && instruction.heredocs[0].marker == instruction.rest;
  command.push_back(is_one_heredoc ? instruction.heredocs[0].text
                                   : instruction.with_heredocs(instruction.rest));
  return command;
}

std::string StagePlanner::text_of(const char* setting) const {
  return text_in(Object{{"config", stage_.settings}}, setting);
}

std::string StagePlanner::absolute(const std::string& path) const {
  return normal_path(join_path("/" + text_of("WorkingDir"), path));
}

void StagePlanner::add_to_table(const char* setting, const std::string& key, Value value) {
  Value table = stage_.settings[setting].is_null() ? Value(Object{}) : stage_.settings[setting];
  table.set(key, std::move(value));
  stage_.settings.set(setting, std::move(table));
}

void StagePlanner::add(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  BuildPlan::Step step{format("{}:{}", around_.file.name, instruction.line), instruction.text};
  if (keyword == "run") {
    step.action = run_step(instruction);
  } else if (keyword == "copy" || keyword == "add") {
    step.action = copy_step(instruction);
  } else if (keyword == "workdir") {
    stage_.settings.set("WorkingDir", absolute(expand(instruction.rest)));
    step.action = DirectoryStep{text_of("WorkingDir"), text_of("User")};
  } else {
    return add_setting(instruction);
  }
  stage_.steps.push_back(std::move(step));
}

void StagePlanner::add_setting(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  Value& settings = stage_.settings;
  if (keyword == "env" || keyword == "label") return add_pairs(instruction);
  if (keyword == "arg") return add_arguments(instruction);
  if (keyword == "expose") return add_ports(instruction);
  if (keyword == "healthcheck") return settings.set("Healthcheck", health_check(instruction));
  if (keyword == "user") return settings.set("User", expand(instruction.rest));
  if (keyword == "stopsignal") return settings.set("StopSignal", expand(instruction.rest));
  if (keyword == "cmd") {
    has_own_command_ = true;
    settings.set("Cmd", Value::list(command_of(instruction)));
  } else if (keyword == "entrypoint") {
    settings.set("Entrypoint", Value::list(command_of(instruction)));
    if (!has_own_command_) settings.set("Cmd", Value());
  } else if (keyword == "shell") {
    if (!instruction.list || instruction.list->empty())
      throw Error("SHELL takes a JSON list", R"(write it as ["/bin/bash", "-c"])");
    settings.set("Shell", Value::list(*instruction.list));
  } else if (keyword == "volume") {
    for (const std::string& path : operands(instruction)) add_to_table("Volumes", path, Object{});
  } else if (keyword == "onbuild") {
    Words triggers = texts_in(Object{{"config", settings}}, "OnBuild");
    triggers.push_back(instruction.with_heredocs(instruction.rest));
    for (const Instruction& trigger : Dockerfile::parse(triggers.back(), "ONBUILD").instructions) {
      if (is_among(trigger.keyword, "from onbuild maintainer"))
        throw Error("ONBUILD cannot have that instruction", "take it out");
    }
    settings.set("OnBuild", Value::list(triggers));
  }
}

// Each value is expanded with the variables as they were before the instruction.
void StagePlanner::add_pairs(const Instruction& instruction) {
  const Words words = raw_words(instruction.rest, around_.file.escape);
  std::vector<std::pair<std::string, std::string>> pairs;
  if (!split_assignment(words.at(0)).second) {
    if (words.size() == 1) throw Error(format("{} has no value", words[0]), "write NAME=VALUE");
    pairs.emplace_back(expand(words[0]), expand(trim(instruction.rest.substr(words[0].size()))));
  } else {
    for (const std::string& word : words) {
      const auto [name, value] = split_assignment(word);
      if (!value) throw Error(format("{} has no =", word), "put a value with spaces in quotes");
      pairs.emplace_back(expand(name), expand(*value));
    }
  }
  for (const auto& [name, value] : pairs) {
    if (name.empty()) throw Error("a name is empty", "write NAME=VALUE");
    if (instruction.keyword == "env") set_variable(stage_.settings, name, value);
    if (instruction.keyword == "label") add_to_table("Labels", name, value);
  }
}

void StagePlanner::add_arguments(const Instruction& instruction) {
  for (const std::string& word : raw_words(instruction.rest, around_.file.escape)) {
    auto [name, usual] = split_assignment(word);
    if (usual) usual = expand(*usual);
    if (const std::optional<std::string> value = around_.value_of_argument(name, usual))
      arguments_[name] = *value;
  }
}

void StagePlanner::add_ports(const Instruction& instruction) {
  constexpr size_t kMostPorts = 4096;
  const std::string all = join(operands(instruction), " ");
  for (const std::string_view word : split(all, ' ')) {
    const size_t slash = word.find('/');
    const std::string protocol =
        slash == std::string_view::npos ? "tcp" : lower_case(word.substr(slash + 1));
    std::string ports(word.substr(0, slash));
    ports.erase(0, ports.rfind(':') + 1);
    const uint32_t first = number_in(ports.substr(0, ports.find('-')), "port");
    const uint32_t last = number_in(ports.substr(ports.find('-') + 1), "port");
    Object table = stage_.settings["ExposedPorts"].is_null()
                       ? Object()
                       : stage_.settings["ExposedPorts"].members();
    // They grant nothing, so a long range is cut short.
    for (uint32_t port = first; port <= last && table.size() < kMostPorts; ++port) {
      const std::string key = format("{}/{}", port, protocol);
      if (std::ranges::count(table, key, &Value::Member::key) == 0)
        table.push_back({key, Object{}});
    }
    stage_.settings.set("ExposedPorts", std::move(table));
  }
}

Value StagePlanner::health_check(const Instruction& instruction) const {
  if (lower_case(instruction.rest) == "none") return Object{{"Test", Value::Array{"NONE"}}};
  const Words words = raw_words(instruction.rest, around_.file.escape);
  if (words.size() < 2 || lower_case(words[0]) != "cmd")
    throw Error("HEALTHCHECK takes NONE, or CMD and a command", "write one of those");
  const Instruction command = Dockerfile::parse(instruction.rest, "HEALTHCHECK").instructions.at(0);
  Words test = command.list.value_or(Words{command.rest});
  test.insert(test.begin(), command.list ? "CMD" : "CMD-SHELL");
  Value made = Object{{"Test", Value::list(test)}};
  for (const auto& [name, key] : {std::pair{"interval", "Interval"},
                                  {"timeout", "Timeout"},
                                  {"start-period", "StartPeriod"},
                                  {"start-interval", "StartInterval"}}) {
    if (const std::optional<std::string> value = flag(instruction, name))
      made.set(key, parse_go_duration(*value).count());
  }
  if (const std::optional<std::string> value = flag(instruction, "retries"))
    made.set("Retries", number_in(*value, "count"));
  return made;
}

RunStep StagePlanner::run_step(const Instruction& instruction) const {
  RunStep run{.command = command_of(instruction),
              .variables = variables(),
              .user = text_of("User").empty() ? "root" : text_of("User"),
              .directory = absolute("")};
  if (run.command.empty()) throw Error("RUN has no command", "give it one");
  if (!instruction.heredocs.empty() && run.command.back().starts_with("#!"))
    run.script = std::exchange(run.command, {RunStep::kScript}).back();
  for (const std::string& one : instruction.flags) {
    const auto [name, written] = split_assignment(one);
    const std::string value = written.value_or("");
    if (name == "mount") {
      run.mounts.push_back(mount_of(value));
    } else if (name == "network" && is_among(expand(value), "default none")) {
      run.has_network = expand(value) == "default";
    } else if (one != "security=sandbox") {
      throw not_supported("RUN --" + one);
    }
  }
  return run;
}

RunMount StagePlanner::mount_of(const std::string& options) const {
  std::map<std::string, std::string> given;
  for (const std::string_view option : split(options, ',')) {
    auto [name, value] = split_assignment(option);
    name = lower_case(name);
    given[is_among(name, "dst destination") ? "target"
          : name == "src"                   ? "source"
                                            : name] = expand(value.value_or(""));
  }
  const auto take = [&](const char* name) {
    auto found = given.extract(name);
    return found ? std::optional(std::move(found.mapped())) : std::nullopt;
  };
  RunMount mount{.type = take("type").value_or("bind"),
                 .target = take("target").value_or(""),
                 .id = take("id").value_or(""),
                 .source = take("source").value_or(""),
                 .variable = take("env").value_or(""),
                 .is_required = is_switched_on(take("required")),
                 .is_locked = take("sharing").value_or("shared") != "shared"};
  if (!is_among(mount.type, "bind cache tmpfs secret"))
    throw not_supported("RUN --mount=type=" + mount.type);
  const bool is_secret = mount.type == "secret";
  if (const std::optional<std::string> from = take("from"))
    mount.from = around_.source_named(*from);
  if (const std::optional<std::string> size = take("size"))
    mount.bytes = policies::parse_size(*size).value_or(0);
  mount.mode = changed_mode(0, take("mode").value_or(is_secret ? "400" : "755"));
  mount.uid = number_in(take("uid").value_or("0"), "id");
  mount.gid = number_in(take("gid").value_or("0"), "id");
  for (const char* name : {"ro", "readonly", "rw", "readwrite"}) take(name);
  if (!given.empty())
    throw not_supported(format("the option {} of RUN --mount", given.begin()->first));
  if (is_secret && mount.id.empty())
    mount.id = mount.source.empty() ? base_name(mount.target) : mount.source;
  if (is_secret && mount.target.empty() && mount.variable.empty())
    mount.target = "/run/secrets/" + base_name(mount.id);
  if (is_secret ? mount.id.empty() : mount.target.empty())
    throw Error("the mount has no target", "give it target=PATH");
  if (!mount.target.empty()) mount.target = absolute(mount.target);
  if (mount.target == "/")
    throw Error("the mount's target is the root", "give it a directory of its own");
  if (mount.id.empty()) mount.id = mount.target;
  return mount;
}

CopyStep StagePlanner::copy_step(const Instruction& instruction) const {
  CopyStep copy{.owner = flag(instruction, "chown").value_or(""),
                .mode = flag(instruction, "chmod").value_or(""),
                .keeps_parents = is_switched_on(flag(instruction, "parents")),
                .is_add = instruction.keyword == "add",
                .checksum = flag(instruction, "checksum").value_or("")};
  if (!copy.mode.empty()) changed_mode(0, copy.mode);
  if (const std::optional<std::string> from = flag(instruction, "from"))
    copy.from = around_.source_named(*from);
  if (const std::optional<std::string> unpacks = flag(instruction, "unpack"))
    copy.unpacks = is_switched_on(unpacks);
  for (const std::string& one : instruction.flags) {
    if (const auto [name, value] = split_assignment(one); name == "exclude")
      copy.excluded.push_back(expand(value.value_or("")));
  }
  Instruction files = instruction;
  for (const Instruction::Heredoc& heredoc : instruction.heredocs) {
    files.rest.erase(files.rest.find(heredoc.marker), heredoc.marker.size());
    copy.texts[base_name(heredoc.name)] =
        heredoc.expands ? expand_word(heredoc.text, variables(), '\\', true) : heredoc.text;
  }
  copy.sources = operands(files);
  if (copy.sources.empty() || copy.sources.size() + copy.texts.size() < 2)
    throw Error("it needs a source and a destination", "name both");
  const std::string destination = std::move(copy.sources.back());
  copy.sources.pop_back();
  copy.destination = absolute(destination);
  copy.is_into_directory = copy.keeps_parents || destination.empty() ||
                           destination.ends_with('/') || is_among(base_name(destination), ". ..");
  for (const std::string& source : copy.sources) {
    if (copy.is_add && is_git_address(source))
      throw not_supported("ADD of a git repository", "use RUN git clone");
    if (!copy.is_add && is_url(source)) throw Error("COPY takes no URL", "use ADD");
  }
  if (!copy.checksum.empty() && (copy.sources.size() != 1 || !is_url(copy.sources[0]) ||
                                 !copy.checksum.starts_with("sha256:")))
    throw Error("--checksum is for one URL", "write it as sha256:DIGITS, or take it out");
  return copy;
}

}  // namespace stockade::engine

#include "engine/images/dockerfile/build_plan.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "engine/images/dockerfile/stage_planner.h"
#include "engine/images/image_store.h"
#include "engine/run/image_choice.h"

namespace stockade::engine {
namespace {

class BuildPlanner {
 public:
  BuildPlanner(const Dockerfile& file, const BuildPlan::Request& request)
      : file_(file), request_(request) {
    for (const char* role : {"TARGET", "BUILD"}) {
      globals_.insert({{format("{}PLATFORM", role), format("linux/{}", kArchitecture)},
                       {format("{}OS", role), "linux"},
                       {format("{}ARCH", role), kArchitecture},
                       {format("{}VARIANT", role), ""}});
    }
  }

  BuildPlan run() && {
    for (const Instruction& instruction : file_.instructions)
      at_line(instruction, [&] { sort_in(instruction); });
    if (written_.empty())
      throw Error(format("{} has no FROM", file_.name), "begin it with FROM IMAGE");
    const std::optional<size_t> target =
        request_.target.empty() ? written_.size() - 1 : stage_named(request_.target);
    if (!target)
      throw Error(format("--target: {} has no stage {}", file_.name, request_.target),
                  "name one that follows AS");
    plan_stage(*target);
    for (const auto& [name, value] : request_.arguments) {
      if (!declared_.contains(name) && !is_proxy_argument(name))
        plan_.unused_arguments.push_back(name);
    }
    return std::move(plan_);
  }

 private:
  struct WrittenStage {
    const Instruction* from;
    std::string base;
    std::string name;
    std::vector<const Instruction*> instructions;
    bool is_begun = false;
    std::optional<size_t> planned;  // Its place in the plan.
    BuildVariables arguments;       // As they are at its end.
  };

  // An error of a stage that another needs has its own line already.
  void at_line(const Instruction& instruction, const std::function<void()>& step) const {
    try {
      step();
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(file_.name + ":")) throw;
      throw error.at(format("{}:{}", file_.name, instruction.line));
    }
  }

  void sort_in(const Instruction& instruction) {
    constexpr size_t kMostStages = 256;
    const std::vector<std::string> words = raw_words(instruction.rest, file_.escape);
    if (instruction.keyword == "arg") {
      for (const std::string& word : words) declared_.insert(split_assignment(word).first);
    }
    if (instruction.keyword == "from") {
      if (words.size() != 1 && (words.size() != 3 || lower_case(words[1]) != "as"))
        throw Error("FROM takes an image, and then AS and a name", "write it so");
      if (written_.size() == kMostStages)
        throw Error(format("there are more than {} stages", kMostStages), "use fewer");
      written_.push_back({&instruction, words[0], words.size() == 3 ? lower_case(words[2]) : ""});
    } else if (!written_.empty()) {
      written_.back().instructions.push_back(&instruction);
    } else if (instruction.keyword == "arg") {
      for (const std::string& word : words) add_global(word);
    } else {
      throw Error("only ARG may come before the first FROM", "move it down");
    }
  }

  void add_global(const std::string& word) {
    constexpr size_t kMostBytes = 2 << 20;
    auto [name, usual] = split_assignment(word);
    if (usual) usual = expand_word(*usual, globals_, file_.escape);
    if (const std::optional<std::string> value = value_of_argument(name, usual)) {
      bytes_of_globals_ += (globals_[name] = *value).size();
      if (bytes_of_globals_ > kMostBytes)
        throw Error("the arguments have more than 2MiB", "set fewer");
    }
  }

  std::optional<std::string> value_of_argument(const std::string& name,
                                               std::optional<std::string> usual) const {
    if (const auto given = request_.arguments.find(name); given != request_.arguments.end())
      return given->second;
    const auto global = globals_.find(name);
    return usual || global == globals_.end() ? std::move(usual) : global->second;
  }

  std::optional<size_t> stage_named(const std::string& name, size_t before = SIZE_MAX) const {
    for (size_t index = std::min(before, written_.size()); index-- > 0;) {
      if (!name.empty() && written_[index].name == lower_case(name)) return index;
    }
    return std::nullopt;
  }

  FileSource source_named(const std::string& name) {
    std::optional<size_t> index = parse_number<size_t>(name);
    if (index && *index >= written_.size())
      throw Error(format("there is no stage {}", name), "count them from 0");
    if (!index) index = stage_named(name);
    if (index) return {.stage = plan_stage(*index)};
    ImageStore::full_name(name);
    request_.settings_of(name);
    return {.image = name};
  }

  // Returns the stage as it is before its first instruction, and the arguments that it inherits.
  std::pair<BuildPlan::Stage, BuildVariables> begin_stage(size_t index) {
    const WrittenStage& written = written_[index];
    for (const std::string& flag : written.from->flags)
      check_platform(
          expand_word(split_assignment(flag).second.value_or(""), globals_, file_.escape));
    const std::string base = expand_word(written.base, globals_, file_.escape);
    if (base.empty())
      throw Error(format("{} comes to no name", written.base), "give it a value with --build-arg");
    if (const std::optional<size_t> earlier = stage_named(base, index)) {
      const size_t planned = plan_stage(*earlier);
      return {{.base = {.stage = planned}, .settings = plan_.stages[planned].settings},
              written_[*earlier].arguments};
    }
    if (base == "scratch") return {{.settings = Object{}}, {}};
    ImageStore::full_name(base);
    const Value settings = request_.settings_of(base);
    return {{.base = {.image = base}, .settings = settings.is_null() ? Value(Object{}) : settings},
            {}};
  }

  size_t plan_stage(size_t index) {
    WrittenStage& written = written_[index];
    if (written.planned) return *written.planned;
    if (std::exchange(written.is_begun, true))
      throw Error("a stage needs itself", "copy only from an earlier one");
    std::optional<StagePlanner> planner;
    at_line(*written.from, [&] {
      auto [stage, arguments] = begin_stage(index);
      const std::vector<std::string> triggers =
          texts_in(Object{{"config", stage.settings}}, "OnBuild");
      if (!triggers.empty()) stage.settings.set("OnBuild", Value());
      planner.emplace(
          StagePlanner::Surroundings{file_, std::bind_front(&BuildPlanner::value_of_argument, this),
                                     std::bind_front(&BuildPlanner::source_named, this)},
          std::move(stage), std::move(arguments));
      for (Instruction& trigger : Dockerfile::parse(join(triggers, "\n"), "ONBUILD").instructions) {
        trigger.line = written.from->line;
        planner->add(trigger);
      }
    });
    for (const Instruction* instruction : written.instructions)
      at_line(*instruction, [&] { planner.value().add(*instruction); });
    written.arguments = planner.value().arguments();
    plan_.stages.push_back(std::move(planner.value().stage()));
    return written.planned.emplace(plan_.stages.size() - 1);
  }

  const Dockerfile& file_;
  const BuildPlan::Request& request_;
  BuildVariables globals_;
  size_t bytes_of_globals_ = 0;
  std::set<std::string> declared_;
  std::vector<WrittenStage> written_;
  BuildPlan plan_;
};

}  // namespace

BuildPlan BuildPlan::of(const Dockerfile& file, const Request& request) {
  return BuildPlanner(file, request).run();
}

bool is_proxy_argument(const std::string& name) {
  return is_among(lower_case(name), "http_proxy https_proxy ftp_proxy no_proxy all_proxy");
}

bool is_url(const std::string& source) {
  return source.starts_with("http://") || source.starts_with("https://");
}

void check_platform(const std::string& platform) {
  const std::vector<std::string_view> parts = split(platform, '/');
  const std::string_view others =
      std::string_view(kArchitecture) == "amd64" ? "x86_64 x86-64" : "aarch64";
  if (parts.empty() || (parts[0] == "linux" && (parts.size() == 1 || parts[1] == kArchitecture ||
                                                is_among(parts[1], others))))
    return;
  throw Error(format("Stockade does not support the platform {}", platform),
              format("use linux/{}", kArchitecture));
}

}  // namespace stockade::engine

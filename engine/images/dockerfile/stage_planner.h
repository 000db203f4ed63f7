#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/images/dockerfile/build_plan.h"

namespace stockade::engine {

// Turns the instructions of one stage into steps and settings.
class StagePlanner {
 public:
  struct Surroundings {
    const Dockerfile& file;
    // Returns the value that an ARG gets, given its default.
    std::function<std::optional<std::string>(const std::string&, std::optional<std::string>)>
        value_of_argument;
    std::function<FileSource(const std::string& name)> source_named;
  };

  // `arguments` are those that the stage inherits.
  StagePlanner(Surroundings surroundings, BuildPlan::Stage base, BuildVariables arguments);

  void add(const Instruction& instruction);
  const BuildVariables& arguments() const { return arguments_; }
  BuildPlan::Stage& stage() { return stage_; }

 private:
  using Words = std::vector<std::string>;

  BuildVariables variables() const;
  std::string expand(std::string_view word) const;
  std::optional<std::string> flag(const Instruction& instruction, std::string_view name) const;
  Words operands(const Instruction& instruction) const;
  Words command_of(const Instruction& instruction) const;
  std::string text_of(const char* setting) const;
  std::string absolute(const std::string& path) const;
  void add_to_table(const char* setting, const std::string& key, Value value);

  void add_setting(const Instruction& instruction);
  void add_pairs(const Instruction& instruction);
  void add_arguments(const Instruction& instruction);
  void add_ports(const Instruction& instruction);
  Value health_check(const Instruction& instruction) const;
  RunStep run_step(const Instruction& instruction) const;
  RunMount mount_of(const std::string& options) const;
  CopyStep copy_step(const Instruction& instruction) const;

  Surroundings around_;
  BuildPlan::Stage stage_;
  BuildVariables arguments_;
  bool has_own_command_ = false;
};

// Splits NAME[=VALUE].
std::pair<std::string, std::optional<std::string>> split_assignment(std::string_view word);

}  // namespace stockade::engine

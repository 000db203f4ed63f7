#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policies/keys.h"

namespace stockade {

// The policy that a command line describes: files in order, then flags over them.
struct PolicyChoice {
  struct Flag {
    const Key* key;
    std::string text;
  };
  std::vector<std::string> files;
  std::vector<Flag> flags;
};

struct Invocation {
  enum class Verb : uint8_t { kShow, kRun, kValidate, kDigest, kDoctor };

  Verb verb = Verb::kShow;
  std::string text_to_show;  // Help, or the version.
  PolicyChoice policy;
  std::vector<std::string> command;
  std::optional<std::string> result_file;
  std::optional<std::string> digest;
  bool json = false;
  bool quiet = false;
};

// `words` are without the program's name. Throws on misuse.
Invocation parse_command_line(std::vector<std::string> words);

// The --result of a `run` whose command line could not be parsed.
std::optional<std::string> find_result_file(const std::vector<std::string>& words);

}  // namespace stockade

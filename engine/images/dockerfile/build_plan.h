#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/value.h"
#include "engine/images/dockerfile/dockerfile.h"
#include "engine/images/dockerfile/expansion.h"

namespace stockade::engine {

// Where files come from: a stage of the plan, an image, or with neither the build's context.
struct FileSource {
  std::optional<size_t> stage;
  std::string image;

  bool is_context() const { return !stage && image.empty(); }
};

// A COPY or an ADD.
struct CopyStep {
  FileSource from;
  std::vector<std::string> sources;          // Patterns. An ADD's may be URLs.
  std::map<std::string, std::string> texts;  // The here-documents, by file name.
  std::string destination;                   // Absolute.
  bool is_into_directory = false;
  std::string owner;  // USER[:GROUP]
  std::string mode;   // As chmod takes it.
  std::vector<std::string> excluded;
  bool keeps_parents = false;
  bool is_add = false;
  std::optional<bool> unpacks;  // By default an ADD unpacks a local archive, and no download.
  std::string checksum;
};

struct RunMount {
  std::string type;    // "bind", "cache", "tmpfs" or "secret".
  std::string target;  // Absolute. A secret that is only a variable has none.
  std::string id;
  FileSource from;
  std::string source;
  std::string variable;
  bool is_required = false;
  bool is_locked = false;
  uint64_t bytes = 0;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
};

struct RunStep {
  static constexpr const char* kScript = "/run/stockade/script";

  std::vector<std::string> command;
  std::string script;  // The text of kScript, if the command is that.
  BuildVariables variables;
  std::string user;
  std::string directory;
  bool has_network = true;
  std::vector<RunMount> mounts;
};

// A WORKDIR.
struct DirectoryStep {
  std::string path;
  std::string owner;
};

// What a Dockerfile comes to once its variables are known. It has only the stages that the target
// needs, each after those that it needs, so the last is the target.
struct BuildPlan {
  struct Step {
    std::string place;  // NAME:LINE
    std::string text;
    std::variant<RunStep, CopyStep, DirectoryStep> action;
  };
  struct Stage {
    FileSource base;  // With neither, the stage begins empty.
    std::vector<Step> steps;
    Value settings;  // The "config" table of its image.
  };
  struct Request {
    BuildVariables arguments;
    std::string target;  // A stage's name. By default the last stage.
    // Returns the "config" table of an image that the file names.
    std::function<Value(const std::string& image)> settings_of;
  };

  std::vector<Stage> stages;
  std::vector<std::string> unused_arguments;

  // Throws at whatever is wrong or not supported, with its line.
  static BuildPlan of(const Dockerfile& file, const Request& request);
};

// Returns whether Docker passes a build argument of this name to RUN undeclared, and uncached.
bool is_proxy_argument(const std::string& name);
bool is_url(const std::string& source);
// Throws unless a platform such as "linux/amd64" is this machine's.
void check_platform(const std::string& platform);

}  // namespace stockade::engine

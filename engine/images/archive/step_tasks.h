#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "engine/images/archive/tar_writer.h"
#include "engine/images/dockerfile/build_plan.h"
#include "policies/policy.h"
#include "store/result.h"

namespace stockade::engine {

// The keys under which a RUN step's result may be cached. One that used no host serves every build.
// One that did serves a build with the same grants, and unless it was denied something, a later
// build of its project with any.
struct StepKeys {
  std::string anywhere;
  std::string with_same_hosts;
  std::string in_same_project;

  std::vector<std::string> all() const { return {anywhere, with_same_hosts, in_same_project}; }
  std::vector<std::string> for_result(const store::Result& result) const;
};

// Runs the tasks of one build: its RUN steps and its downloads.
class StepTasks {
 public:
  struct Settings {
    policies::Policy policy;  // The caller's.
    std::string image_name;   // For the tasks' labels.
    std::string project;      // Builds of other projects have other cache mounts.
    std::map<std::string, std::string> secrets;
    BuildVariables proxies;
    std::function<void(std::string_view)> on_output;
  };

  StepTasks(const Context& context, Settings settings)
      : context_(context), settings_(std::move(settings)) {}

  StepKeys keys_of(const RunStep& step,
                   const std::string& files) const;  // `files` identifies its image.
  std::string volume_of(const RunMount& cache) const;
  void check_secrets(const RunStep& step) const;

  // Both throw unless the task succeeds. The second returns its id.
  store::Result run(const RunStep& step, const std::string& image_digest) const;
  std::string download(const std::string& url, int file) const;

  // Writes what a task changed in `image`, less `mount_points` and the directories made for them.
  void write_changes(TarWriter& tar, const std::string& task, const store::View& image,
                     const std::set<std::string>& mount_points) const;

 private:
  const Context& context_;
  Settings settings_;
};

}  // namespace stockade::engine

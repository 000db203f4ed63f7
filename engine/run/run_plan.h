#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/context.h"
#include "engine/run/connections.h"
#include "engine/tasks/tasks.h"
#include "policies/choice.h"
#include "policies/harness/harness.h"
#include "policies/policy.h"
#include "protocol/control.h"

// Running, forking and resuming take two steps. plan_task() decides what is to run and under which
// policy, and start_task() in launch.h starts it. In between, a caller may check or narrow the
// plan.
namespace stockade::engine {

// What to run: a command, a harness, or the continuation of an earlier task.
struct StartRequest {
  protocol::Origin origin = protocol::Origin::kNew;
  std::string origin_task;  // The task to fork or resume, as Tasks::find_with_turn() takes it.

  // A harness's folder, which is hidden from the task. It is read unless `harness` is given too.
  std::optional<std::string> harness_path;
  std::optional<policies::Harness> harness;
  // The digest of an approved harness, whose approval then counts for `harness`, a vetted copy.
  std::string approved_digest;

  // Laid over the policy of the harness or of the earlier task. For a new command it is laid over
  // `base_policy`, if the caller has resolved one.
  policies::PolicyChoice policy;
  std::optional<policies::Policy> base_policy;

  std::vector<std::string> command;  // If empty, the earlier task's or the image's command runs.
  std::optional<std::string> input;  // What a harness is to work on.
  // In place of `input`. It may block, so it is called only once the harness has been accepted.
  std::function<std::string()> read_input;
  std::optional<std::vector<std::string>> checks;  // If unset, an earlier task's checks are kept.

  std::optional<std::string> name;
  std::vector<std::string> labels;     // KEY=VALUE
  std::optional<std::string> key;      // The same key and request give the same task.
  std::vector<std::string> regranted;  // Targets whose revocation in the earlier task is lifted.
  pid_t tied_to = 0;                   // The task ends when that process does.

  bool detached = false;        // The task outlives its link to the caller.
  bool wants_terminal = false;  // A detached task gets a terminal to attach to.
  bool is_disposable = false;   // Retention may remove the task with its unapplied changes.
  bool is_unapproved = false;   // A harness gets only what needs no approval.
  bool replays = false;         // The earlier task's recorded replies are run anew.
  bool prints_answer = true;    // A harness writes its answer to stdout, as well as to its result.
  bool quiet = false;           // Neither planning nor the harness's loop gives any notice.
};

// A task that is ready to start.
struct RunPlan {
  policies::Policy policy;
  protocol::RunRequest request;  // Less what start_task() takes from the policy and the host.
  std::vector<Fd> files;         // A harness's snapshot, and the conversation to replay.
  LockedLayers origin;  // The earlier task's files. Reset it once the new task has started.
  std::vector<std::string> regranted;
  bool hides_credentials = false;  // Even without a provider.
  bool wants_terminal = false;     // As in StartRequest.
  bool is_login = false;           // The task is a provider's own client, signing in or refreshing.
  std::map<std::string, std::string> seeds;  // As FilePolicy::seeds.
  std::vector<FoundCredential> credentials;  // Beyond those that the policy names.
  std::optional<Container> container;
  std::map<std::string, std::string> unrecorded_variables;  // Such as the secrets of a build.

  bool runs_harness() const { return request.harness.has_value(); }
  // The harness's digest, or for a command the policy's.
  std::string digest() const;
};

// Returns an earlier task's policy, with its relative paths anchored where that task was started.
policies::Policy inherited_policy(const store::Definition& definition);

// Throws if the request contradicts itself, the policy is invalid, or a harness lacks approval. It
// reads no secret and starts nothing, but a live task that is forked stays frozen while the plan
// holds its files.
RunPlan plan_task(const Context& context, const StartRequest& request);

// Throws if a path that the plan grants is missing, or the plan's digest is not `wanted_digest`.
void check_plan(const Context& context, const RunPlan& plan,
                const std::optional<std::string>& wanted_digest);

}  // namespace stockade::engine

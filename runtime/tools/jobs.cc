// The tools for background jobs, and the wait tool.

#include <poll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "protocol/harness.h"
#include "runtime/services.h"
#include "runtime/tools/tool.h"

namespace stockade::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Jobs = std::map<std::string, BackgroundProcess>;

constexpr size_t kMostJobs = 64;
constexpr int kPortCheckMs = 100;

BackgroundProcess& job_named(Jobs& jobs, const Value& arguments) {
  const auto found = jobs.find(arguments["job"].text());
  if (found == jobs.end()) throw Error("there is no such job; those of an earlier run are gone");
  return found->second;
}

std::string await(SupervisorClient& supervisor, BackgroundProcess* job,
                  std::optional<uint16_t> port, std::optional<double> seconds) {
  const auto deadline =
      Clock::now() + std::chrono::duration<double>(std::clamp(seconds.value_or(1e9), 0.0, 1e9));
  std::array<pollfd, 2> ready = {{{supervisor.fd(), POLLIN, 0}, {job ? job->fd() : -1, POLLIN, 0}}};
  for (;;) {
    if (job && job->has_ended()) return "the job has ended\n" + job->report();
    if (port && is_listening(*port)) return format("port {} is open", *port);
    if (ready[0].revents) return "there is a message";
    const double left = std::chrono::duration<double, std::milli>(deadline - Clock::now()).count();
    if (left <= 0) return "the time is up";
    poll(ready.data(), ready.size(),
         static_cast<int>(std::min<double>(left + 1, port ? kPortCheckMs : INT32_MAX)));
  }
}

// The supervisor shows the task as waiting, and wakes the loop for a message.
ToolResult wait_for(const ToolContext& context, Jobs& jobs, const Value& arguments) {
  BackgroundProcess* job = arguments["job"].is_null() ? nullptr : &job_named(jobs, arguments);
  const std::optional<uint16_t> port = arguments["port"].maybe<uint16_t>();
  const auto seconds =
      arguments["seconds"].is_null() ? std::nullopt : std::optional(arguments["seconds"].number());
  Words reasons;
  if (job) reasons.push_back(arguments["job"].text());
  if (port) reasons.push_back(format("port {}", *port));
  if (!job && !port && !seconds && context.replays) return {"there is a message"};
  if (seconds) reasons.push_back(format("{} seconds", *seconds));
  reasons.emplace_back("a message");
  const bool has_message =
      context.supervisor.call(protocol::from_loop::Wait{join(reasons, ", or ")}).has_message;
  const std::string report =
      has_message ? "there is a message" : await(context.supervisor, job, port, seconds);
  context.supervisor.call(protocol::from_loop::Wait{});
  return {report};
}

}  // namespace

void add_job_tools(Tools& tools, const ToolContext& context) {
  const auto jobs = std::make_shared<Jobs>();
  const Parameter job{"job", "string", "The name that start_job gave."};
  if (context.has("wait")) {
    tools.push_back({"wait",
                     "Waits, at no cost, until a job ends, a port opens, the time is up, or the "
                     "user sends a message: whichever is first.",
                     parameters({{"job?", "string", job.description},
                                 {"port?", "integer", "On localhost."},
                                 {"seconds?", "number", "At most."}}),
                     [&context, jobs](const Value& arguments, const std::string&) {
                       return wait_for(context, *jobs, arguments);
                     }});
  }
  if (!context.has("jobs")) return;
  const auto start = [&context, jobs, earlier = context.conversation.jobs_ever()](
                         const Value& arguments, const std::string& key) {
    if (std::ranges::count_if(*jobs, [](const auto& entry) { return !entry.second.has_ended(); }) ==
        kMostJobs)
      throw Error("too many jobs are running");
    const std::string name = format("job{}", earlier + jobs->size() + 1);
    const std::string& command = arguments["command"].text();
    jobs->try_emplace(
        name, Subprocess{context.words_for(command), "", {{"STOCKADE_IDEMPOTENCY_KEY", key}}});
    return ToolResult{.text = "started " + name,
                      .jobs = {format("{} ({})", name, command.substr(0, 100))}};
  };
  tools.push_back({"start_job", "Starts a command in the background, and returns the job's name.",
                   parameters({{"command", "string", "The command."}}), start});
  tools.push_back(
      {"job_output",
       "Returns what a job has printed since you last looked, and whether it has ended.",
       parameters({job}),
       [jobs](const Value& arguments, const std::string&) {
         return ToolResult{job_named(*jobs, arguments).report()};
       },
       false});
  tools.push_back({"stop_job", "Stops a job.", parameters({job}),
                   [jobs](const Value& arguments, const std::string&) {
                     BackgroundProcess& stopped = job_named(*jobs, arguments);
                     stopped.stop();
                     return ToolResult{stopped.report()};
                   }});
}

}  // namespace stockade::runtime

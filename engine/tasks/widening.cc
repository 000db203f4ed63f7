#include "engine/tasks/widening.h"

#include <algorithm>

#include "base/text.h"
#include "engine/policy/resolve.h"
#include "engine/run/connections.h"
#include "engine/run/launch.h"
#include "engine/run/launch_spec.h"
#include "engine/tasks/questions.h"

namespace stockade::engine {
namespace {

void widen_network(const Context& context, Channel& supervisor, const policies::Policy& more,
                   const std::string& by) {
  const protocol::Egress egress = launch_spec_for(more, {}, std::nullopt).egress;
  Secrets secrets;
  if (!egress.transparent_listeners.empty())
    secrets.add_proxy(policies::Config::load(context.home.config, *context.broker));
  protocol::request::GrantNetwork grant{.deny = read_service_endpoints(context),
                                        .publish = more.network.publish,
                                        .loopback_listeners = egress.loopback_listeners,
                                        .transparent_listeners = egress.transparent_listeners,
                                        .no_proxy = no_proxy_list(),
                                        .by = by,
                                        .secrets = secrets.sealed()};
  for (const policies::Target& target : more.network.allow) grant.allow.push_back(target.text());
  protocol::send(supervisor, grant);
  if (!protocol::expect<protocol::reply::ChangeOutcome>(supervisor).changed)
    throw Error(ErrorKind::kForbidden,
                "--allow: the task's policy denies a target, or it was revoked",
                "resume the task with --regrant, or start one without that denial");
}

}  // namespace

policies::PolicyChoice WidenRequest::as_policy() const {
  policies::PolicyChoice choice;
  for (const auto& [key, texts] :
       {std::pair("network.allow", &allow), {"files.read", &read}, {"network.publish", &publish}}) {
    for (const std::string& text : *texts) choice.set(key, text);
  }
  return choice;
}

void widen_task(const Context& context, const WidenRequest& request) {
  const policies::Policy more =
      resolve_policy(request.as_policy(), context.caller, policies::Policy());
  for (const Error& missing : missing_paths(more, context.caller)) throw Error(missing);
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(request.task);
  const std::unique_ptr<Channel> supervisor = tasks.connect_or_throw(record);
  if (!more.network.allow.empty() || !more.network.publish.empty())
    widen_network(context, *supervisor, more, request.by);
  for (const policies::PathGrant& grant : more.files.read) {
    protocol::send(*supervisor, protocol::request::GrantPath{context.caller.expand(grant.path),
                                                             grant.inside, request.by});
    protocol::expect<protocol::reply::ChangeOutcome>(*supervisor);
  }
  if (more.network.allow.empty()) return;
  for (const protocol::Question& question : questions_of(tasks, record)) {
    const auto is_granted = [&](const policies::Target& asked) {
      return std::ranges::any_of(more.network.allow,
                                 [&](const auto& one) { return one.includes(asked); });
    };
    if (question.kind == "host" &&
        std::ranges::all_of(policies::Target::parse_grant(question.target), is_granted))
      answer_question(context, {question.id, true, request.by});
  }
}

}  // namespace stockade::engine

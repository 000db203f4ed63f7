#include "engine/logins/claude_client.h"

#include "base/json.h"
#include "base/text.h"
#include "engine/run/launch.h"
#include "engine/tasks/volumes.h"
#include "policies/syntax.h"

namespace stockade::engine {
namespace {

constexpr const char* kLoginPolicy = R"(
extends = ["default"]
confinement = "auto"
limits.time = "1m"
files.mode = "none"
files.programs = ["claude"]
network.allow = ["claude.ai", "claude.com", "*.claude.com", "*.anthropic.com"]
process.env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1"
)";

// Listing the MCP servers refreshes a token that is about to expire, and calls no model.
constexpr const char* kPrintToken = R"sh(claude mcp list >/dev/null 2>&1
grep -Eo '"(accessToken|subscriptionType|rateLimitTier)": *"[^"]*"|"expiresAt": *[0-9]+|"scopes": *\[[^]]*\]' ~/.claude/.credentials.json)sh";

RunPlan plan_claude_client(const Context& context, std::vector<std::string> command) {
  StartRequest request{.command = std::move(command), .quiet = true};
  request.policy.documents = {
      {"the login's policy", policies::parse_definition(kLoginPolicy, "the login's policy")}};
  request.policy.set("files.volumes", format("{}:~", kClaudeLoginVolume));
  RunPlan plan = plan_task(context, request);
  plan.request.is_trial = plan.is_login = true;
  return plan;
}

std::string output_of_claude_client(const Context& context, std::vector<std::string> command) {
  protocol::SupervisorLink link =
      start_task(context, plan_claude_client(context, std::move(command)));
  std::optional<Message> first = link.channel.receive();
  if (!protocol::is<protocol::reply::Streams>(first)) {
    const store::Result refusal = result_in(first);
    throw Error(refusal.reason, refusal.cure);
  }
  const Fd output = protocol::decode<protocol::reply::Streams>(*first).output.take();
  first.reset();
  std::string text = read_all(output.get());
  await_trial(link);
  return text;
}

}  // namespace

RunPlan plan_claude_login(const Context& context) {
  RunPlan plan = plan_claude_client(context, {"claude", "auth", "login"});
  plan.policy.limits.time = std::chrono::minutes(15);
  return plan;
}

Token ask_claude_for_token(const Context& context) {
  const std::string lines = output_of_claude_client(context, {"sh", "-c", kPrintToken});
  const Value found =
      parse_json(format("{{{}}}", join(split(lines, '\n'), ",")), "Claude Code's login");
  if (!found.find("accessToken") || !found.find("expiresAt"))
    throw Error("Claude Code has no subscription's token", "stockade login claude");
  Token token{.access = found["accessToken"].text(),
              .file = to_json(Object{{"claudeAiOauth", found}})};
  constexpr int64_t kLastMillisecond = INT64_MAX / 1'000'000;
  token.set_lifetime(std::min(found["expiresAt"].integer(), kLastMillisecond) * 1'000'000);
  return token;
}

void sign_claude_out(const Context& context) {
  output_of_claude_client(context, {"claude", "auth", "logout"});
  remove_volume(context, kClaudeLoginVolume);
}

}  // namespace stockade::engine

#include "engine/policy/explain.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "engine/policy/resolve.h"
#include "engine/run/connections.h"
#include "engine/run/registries.h"
#include "policies/syscall_policy.h"

namespace stockade::engine {
namespace {

Explanation explain_syscall(const policies::Policy& policy, const std::string& name) {
  const policies::SyscallPolicy syscalls(policy.process, policy.files);
  const std::vector<SyscallRule> rules = syscalls.rules();
  const auto rule = std::ranges::find(rules, name, &SyscallRule::name);
  const policies::SyscallRefusal refusal = syscalls.explain(name);
  if (rule == rules.end() || rule->quiet_error != 0)
    return {"syscall", {policies::Decision::Verdict::kDeny, refusal.rule, refusal.cure}};
  return {"syscall",
          {policies::Decision::Verdict::kAllow, policy.process.allow_syscalls.contains(name)
                                                    ? "process.allow_syscalls lists it"
                                                    : "it is on the allow-list"},
          rule->tests.empty() ? "" : refusal.rule};
}

Explanation explain_endpoint(const policies::Access& access, const policies::Endpoint& endpoint) {
  Explanation explanation{"host", access.for_connection(endpoint)};
  if (!explanation.decision.allows()) return explanation;
  const std::optional<Address> address = endpoint.host == policies::kLocalhost ? kLoopback4
                                         : endpoint.address()                  ? endpoint.address()
                                                              : access.mapping_of(endpoint.host);
  if (const policies::Decision at =
          address ? access.for_address(endpoint, *address) : explanation.decision;
      !at.allows())
    return {"host", at};
  std::vector<std::string> notes;
  if (access.has_rules(endpoint)) notes.emplace_back("only requests that its rules list");
  if (access.is_inspected(endpoint)) notes.emplace_back("inspected");
  if (!address) notes.emplace_back("if it resolves to a public or granted address");
  explanation.note = join(notes, "; ");
  return explanation;
}

Explanation explain_network(const policies::Policy& policy, const Context& context,
                            const std::string& target, const std::string& method) {
  policies::Policy running = policy;
  running.setup = {};
  policies::NetworkConfig network_config = resolve_connections(context, policy);
  network_config.registries = Registries::find(context, policy).hosts;
  const policies::Access access(running, network_config);
  const std::optional<Url> url =
      target.find("://") == std::string::npos ? std::nullopt : std::optional(Url::parse(target));
  const policies::Target written =
      policies::Target::parse(url ? host_and_port(url->host, std::to_string(url->port)) : target);
  const std::optional<std::string> host = policies::normal_host(written.host_text());
  if (!host || (written.first_port != written.last_port && !written.has_every_port()))
    throw Error(format("\"{}\" is more than one place", target), "name one host and port");
  const policies::Endpoint endpoint{*host,
                                    written.has_every_port() ? uint16_t{443} : written.first_port};

  Explanation explanation = explain_endpoint(access, endpoint);
  if (!explanation.decision.allows() &&
      policies::Access(policy, network_config).for_connection(endpoint).allows())
    explanation.note = "setup.allow grants it while the set-up runs";
  if (!url) return explanation;
  explanation.kind = "url";
  if (explanation.decision.denies()) return explanation;
  const std::string path = url->target.starts_with('/') ? url->target : "/" + url->target;
  const auto provider =
      std::ranges::find(network_config.providers, endpoint, &policies::Provider::endpoint);
  const auto serves = [&](const policies::Provider& p) {
    return p.endpoint() == endpoint && p.operation_at(method, path);
  };
  if (provider != network_config.providers.end() &&
      std::ranges::none_of(network_config.providers, serves))
    return {"url", policies::for_model_calls_only(*provider)};
  if (!access.has_rules(endpoint)) return explanation;
  const policies::Decision request = access.for_request(endpoint, method, path);
  return request.allows() && explanation.decision.asks() ? explanation
                                                         : Explanation{"url", request};
}

Explanation explain(const policies::Policy& policy, const Context& context,
                    const std::string& target, const std::string& method) {
  if (is_syscall_name(target)) return explain_syscall(policy, target);
  const bool is_url = target.find("://") != std::string::npos;
  const std::string first = target.substr(0, target.find('/'));
  const bool is_own = target.find_first_of("./~") == 0 || status_at(AT_FDCWD, first);
  if (!is_url && !is_own && first != target && first.find_first_of(".:") != std::string::npos)
    throw Error(format("\"{}\" may be a path, a URL or a range", target),
                "begin it with ./ or https://, or name one address");
  const bool is_path = is_own || first != target;
  return is_path && !is_url ? explain_path(policy, context, target)
                            : explain_network(policy, context, target, method);
}

}  // namespace

Value Explanation::to_value() const {
  return Object{{"target", target},
                {"kind", kind},
                {"decision", decision.allows() ? "allow"
                             : decision.asks() ? "ask"
                                               : "deny"},
                {"allowed", decision.allows()},
                {"rule", decision.rule},
                {"note", note},
                {"cure", decision.cure}};
}

Explanation explain_target(const Context& context, const ExplainRequest& request) {
  std::string method = request.method;
  for (char& letter : method)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  Explanation explanation =
      explain(resolve_policy(request.policy, context.caller), context, request.target, method);
  explanation.target = request.target;
  return explanation;
}

}  // namespace stockade::engine

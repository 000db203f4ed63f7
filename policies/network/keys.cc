// The keys of a policy that concern the gateway.

#include "base/error.h"
#include "base/url.h"
#include "policies/bindings.h"

namespace stockade::policies::bind {
namespace {

// Each item of the list is parsed into `field` by `add`, and written back by `spell`.
template <typename Field, typename Add, typename Spell>
Key::Binding list(Field field, Add add, Spell spell) {
  return {Shape::kList, [=](Policy& p, const Value& v, const std::string&) { add(field(p), v); },
          [=](const Policy& p) {
            Value items = Value::Array{};
            for (const auto& item : field(p)) items.push(std::invoke(spell, item));
            return items;
          }};
}

void add_grant(std::set<Target>& targets, const Value& value) {
  for (const Target& target : Target::parse_grant(value.text())) targets.insert(target);
  size_t ports = 0;
  for (auto next = targets.lower_bound({kLocalhost, {}, 0});
       next != targets.end() && next->name == kLocalhost; ++next)
    ports += next->last_port - next->first_port + 1;
  if (ports > kMaxLoopbackPorts)
    throw Error(format("more than {} ports of localhost are granted", kMaxLoopbackPorts),
                "grant fewer");
}

void add_denial(std::set<Target>& targets, const Value& value) {
  targets.insert(Target::parse(value.text()));
}

void add_rule(std::set<Rule>& rules, const Value& value) {
  rules.insert(Rule::from(value));
}

void add_port(std::map<uint16_t, uint16_t>& ports, const Value& value) {
  const std::string text = value.is<int64_t>() ? std::to_string(value.integer()) : value.text();
  const size_t colon = text.find(':');
  if (colon != text.rfind(':'))
    throw Error("ports are published on the loopback only", "write HOST_PORT:TASK_PORT");
  const uint16_t inside = parse_port(text.substr(colon + 1));
  const auto [entry, is_new] = ports.emplace(parse_port(text.substr(0, colon)), inside);
  if (entry->second != inside)
    throw Error(format("port {} is published twice", entry->first), "choose another");
  if (ports.size() > kMaxPublishedPorts)
    throw Error(format("more than {} ports are published", kMaxPublishedPorts), "publish fewer");
}

std::string spell_ports(const std::pair<const uint16_t, uint16_t>& ports) {
  return format("{}:{}", ports.first, ports.second);
}

std::string parse_mapped_name(const std::string& text) {
  if (text.find('/') != std::string::npos) Target::parse(text);  // Throws a better error.
  const std::string name = normal_host(text).value_or(kLocalhost);
  if (name == kLocalhost || Address::parse(name))
    throw Error(format("\"{}\" is not a name that can be mapped", text),
                "write NAME=ADDRESS, with no wildcard or port");
  return name;
}

std::string parse_url(const Value& value) {
  return Url::parse(value.text()).text();
}

Address parse_address(const Value& value) {
  const std::string& text = value.text();
  const bool has_brackets = text.starts_with('[') && text.ends_with(']');
  if (const auto address = Address::parse(has_brackets ? text.substr(1, text.size() - 2) : text))
    return *address;
  throw Error(format("\"{}\" is not an address", text), "write NAME=ADDRESS, with no port");
}

}  // namespace

std::vector<Key> network_keys() {
  const std::identity as_is;
  return {
      {"network.allow", "--allow", "HOST[:PORT]",
       "Let the task reach a name, *.NAME, *, address or range",
       list(STOCKADE_FIELD(network.allow), add_grant, &Target::text)},
      {"network.deny", "--deny", "HOST[:PORT]", "Keep it from one, whatever is granted",
       list(STOCKADE_FIELD(network.deny), add_denial, &Target::text)},
      {"network.hosts", "--host", "NAME=ADDRESS", "Where to dial for a name; grants nothing",
       table(STOCKADE_FIELD(network.hosts), parse_mapped_name, parse_address, &Address::text)},
      {"network.publish", "--publish", "HOST_PORT:TASK_PORT",
       "Offer a port of the task on the host's loopback",
       list(STOCKADE_FIELD(network.publish), add_port, spell_ports)},
      {"network.unknown", "--ask", "", "Ask about a host that is not granted",
       choice(STOCKADE_FIELD(network.unknown), {"deny", "ask"}), "ask"},
      {"network.ask_time", "--ask-time", "DURATION", "How long to wait for an answer (default 2m)",
       limit(STOCKADE_FIELD(network.ask_time), parse_duration, spell_duration)},
      {"network.inspect", "--inspect", "", "Record every request to every granted host",
       flag(STOCKADE_FIELD(network.inspect))},
      {"network.ignore", "", "", "", names(STOCKADE_FIELD(network.ignore), parse_url)},
      {"network.registries", "--registries", "", "Let it download from your package registries",
       choice(STOCKADE_FIELD(network.registries), {"deny", "ask", "allow"}), "allow"},
      {"network.rules", "--push", "HOST:BRANCHES", "Let git push to those branches, and no others",
       list(STOCKADE_FIELD(network.rules), add_rule, &Rule::to_value)},

      {"credentials", "--credential", "NAME", "Use a secret of config.toml, and reach its hosts",
       names(STOCKADE_FIELD(credentials), valid_name)},
      {"providers", "--provider", "NAME", "Use openai, anthropic, or a provider of config.toml",
       names(STOCKADE_FIELD(providers), valid_name)},
      {"providers_if_present", "", "", "", names(STOCKADE_FIELD(providers_if_present), valid_name)},
      {"data_class", "--data-class", "NAME",
       "What a provider must be cleared for (default internal)",
       text(STOCKADE_FIELD(data_class), valid_name)},
      {"limits.upload", "--upload", "SIZE", "Bytes sent out",
       limit(STOCKADE_FIELD(limits.upload), parse_size, spell_size)},
      {"limits.tokens", "--tokens", "COUNT", "Tokens to and from providers",
       limit(STOCKADE_FIELD(limits.tokens), parse_tokens, as_is)},
      {"limits.cost", "--cost", "DOLLARS", "What those may cost",
       limit(STOCKADE_FIELD(limits.cost), parse_dollars, as_is)},

      {"setup.command", "--setup", "COMMAND", "Run this first, in the same sandbox",
       text(STOCKADE_FIELD(setup.command), c_string)},
      {"setup.allow", "--setup-allow", "HOST[:PORT]", "Let only that command reach a host",
       list(STOCKADE_FIELD(setup.allow), add_grant, &Target::text)},
  };
}

}  // namespace stockade::policies::bind

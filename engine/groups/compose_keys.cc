#include "engine/groups/compose_keys.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/address.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/caller.h"
#include "base/text.h"
#include "engine/images/dockerfile/build_plan.h"
#include "engine/images/dockerfile/stage_planner.h"
#include "engine/images/go_duration.h"
#include "policies/units.h"

namespace stockade::engine {
namespace {

// One value of the file, and where it is.
struct KeyValue {
  const Value& value;
  std::string key;
  const ComposeScope& scope;

  KeyValue child(const Value& inner, const std::string& name) const {
    return {inner, format("{}.{}", key, name), scope};
  }
  KeyValue with(const Value& other) const { return {other, key, scope}; }
  std::string text() const { return scalar_text(value); }
};

using Normaliser = std::function<Value(const KeyValue&)>;
using KeyTable = std::map<std::string, Normaliser>;

Value as_text(const KeyValue& in) {
  return in.text();
}
Value as_it_is(const KeyValue& in) {
  return in.value;
}

Value as_flag(const KeyValue& in) {
  const std::string text = lower_case(in.text());
  if (!is_among(text, "true yes on y false no off n"))
    throw Error("it is neither true nor false", "write one of those");
  return is_among(text, "true yes on y");
}

Value as_integer(const KeyValue& in) {
  const std::optional<int32_t> number = parse_number<int32_t>(in.text());
  if (!number) throw Error("it is no whole number", "write one");
  return *number;
}

Value as_cpus(const KeyValue& in) {
  const std::optional<double> number = parse_number<double>(in.text());
  if (!number || !(*number >= 0 && *number < 1e6))
    throw Error("it is no number", "write one, such as 1.5");
  return *number;
}

// To Docker, "1gb" is a power of two as well.
Value as_bytes(const KeyValue& in) {
  const std::string text = lower_case(in.text());
  if (text == "-1") return -1;
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_number<double>(text.substr(0, end));
  const std::string_view unit = trim(std::string_view(text).substr(end));
  const size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  if (!number || power == std::string_view::npos ||
      (unit.size() > 1 && !is_among(unit.substr(1), "b ib i")) ||
      *number * static_cast<double>(int64_t{1} << (10 * power)) > 1e18)
    throw Error("it is no size", "write it as 512m or 2gb");
  return static_cast<int64_t>(*number * static_cast<double>(int64_t{1} << (10 * power)));
}

Value as_duration(const KeyValue& in) {
  parse_go_duration(in.text());
  return in.text();
}

Value as_path(const KeyValue& in) {
  return Caller{.home = in.scope.home, .directory = in.scope.directory}.expand(in.text());
}

Normaliser one_of(std::string_view choices, const std::string& cure = "take it out") {
  return [=](const KeyValue& in) {
    if (!is_among(in.text(), choices))
      throw Error(format("Stockade does not support {}", in.text()), cure);
    return in.value;
  };
}

Normaliser list_of(const Normaliser& each) {
  return [=](const KeyValue& in) {
    Value made = Value::Array{};
    for (const Value& item : items_or_none(in.value)) made.push(each(in.with(item)));
    return made;
  };
}

// An error is given the file, the line and the key of the innermost value.
Value placed(const Normaliser& normalise, const KeyValue& in) try {
  return normalise(in);
} catch (const Error& error) {
  if (std::string_view(error.what()).starts_with(in.scope.file + ":")) throw;
  const Error located = error.at(format("{}:{}: {}", in.scope.file, in.value.line(), in.key));
  throw error.cure().empty() ? located.with_cure("see the compose specification") : located;
}

Error unknown_key(const std::string& name, const KeyTable& table) {
  if (is_among(name,
               "devices device_cgroup_rules gpus pid ipc uts userns_mode cgroup cgroup_parent "
               "use_api_socket"))
    return Error(ErrorKind::kForbidden, "no task gets the host's devices or namespaces",
                 "take it out");
  std::vector<std::string> names;
  for (const auto& [known, normalise] : table) names.push_back(known);
  const std::optional<std::string> meant = closest(lower_case(name), names);
  return Error("Stockade does not support this key",
               meant ? format("did you mean \"{}\"?", *meant) : "take it out");
}

// Extensions are ignored, but ignoring a misspelt policy would drop its restrictions.
Normaliser table_of(KeyTable table) {
  return [table = std::move(table)](const KeyValue& in) {
    Value made = Object{};
    for (const auto& [name, value] : members_or_none(in.value)) {
      const auto known = table.find(name);
      const bool is_extension =
          name.starts_with("x-") && !closest(lower_case(name), {"x-stockade"});
      const Normaliser refuse = [&, &key = name](const KeyValue&) -> Value {
        throw unknown_key(key, table);
      };
      if (!value.is_null() || (known == table.end() && !is_extension))
        made.add(name, placed(known != table.end() ? known->second
                              : is_extension       ? as_it_is
                                                   : refuse,
                              in.child(value, name)));
    }
    return made;
  };
}

// A table of any names, or a list of those names alone.
Normaliser named(const Normaliser& each) {
  return [=](const KeyValue& in) {
    Value made = Object{};
    if (in.value.is<Value::Array>()) {
      for (const Value& name : in.value.items())
        made.set(scalar_text(name), each(in.with(Value())));
      return made;
    }
    for (const auto& [name, value] : members_or_none(in.value))
      made.add(name, placed(each, in.child(value, name)));
    return made;
  };
}

// A name with no value takes the caller's, if there is one.
Value as_variables(const KeyValue& in) {
  Object given = in.value.is<Value::Array>() ? Object() : members_or_none(in.value);
  for (const Value& entry : in.value.is<Value::Array>() ? in.value.items() : Value::Array()) {
    const auto [name, value] = split_assignment(scalar_text(entry));
    given.push_back({name, value});
  }
  Value made = Object{};
  for (const auto& [name, value] : given) {
    if (name.empty() || name.find('=') != std::string::npos)
      throw Error(format("\"{}\" is no name", name), "write NAME=VALUE");
    made.set(name, value.is_null() ? Value(in.scope.variables(name)) : Value(scalar_text(value)));
  }
  return made;
}

Value as_command(const KeyValue& in) {
  return in.value.is<Value::Array>() ? list_of(as_text)(in) : Value::list(split_command(in.text()));
}

Value as_platform(const KeyValue& in) {
  check_platform(in.text());
  return in.text();
}

Value as_file_reference(const KeyValue& in) {
  if (!in.value.is<Object>()) return Object{{"source", in.text()}};
  Value made = table_of({{"source", as_text},
                         {"target", as_text},
                         {"uid", as_text},
                         {"gid", as_text},
                         {"mode", as_text}})(in);
  if (made["source"].is_null()) throw Error("it has no source", "name one");
  return made;
}

Value as_build(const KeyValue& in) {
  const Normaliser as_context = [](const KeyValue& context) {
    if (context.text().find("://") != std::string::npos || context.text().starts_with("git@"))
      throw Error("Stockade does not support a remote context", "clone it, and name the folder");
    return as_path(context);
  };
  if (!in.value.is<Object>()) return Object{{"context", as_context(in)}};
  return table_of({{"context", as_context},
                   {"dockerfile", as_text},
                   {"dockerfile_inline", as_text},
                   {"args", as_variables},
                   {"target", as_text},
                   {"labels", as_it_is},
                   {"tags", as_it_is},
                   {"no_cache", as_flag},
                   {"pull", as_flag},
                   {"cache_from", as_it_is},
                   {"cache_to", as_it_is},
                   {"shm_size", as_bytes},
                   {"platforms", list_of(as_platform)},
                   {"secrets", list_of(as_file_reference)},
                   {"network", one_of("none default")}})(in);
}

Value as_health_check(const KeyValue& in) {
  const Normaliser as_test = [](const KeyValue& test) {
    Value words = test.value.is<Value::Array>() ? list_of(as_text)(test)
                                                : Value::Array{"CMD-SHELL", test.text()};
    const std::vector<std::string> texts = words.texts();
    if (!texts.empty() && texts[0] != "NONE" &&
        (texts.size() < 2 || !is_among(texts[0], "CMD CMD-SHELL")))
      throw Error("it has no command", "begin the list with CMD, CMD-SHELL or NONE");
    return words;
  };
  return table_of({{"test", as_test},
                   {"interval", as_duration},
                   {"timeout", as_duration},
                   {"start_period", as_duration},
                   {"start_interval", as_duration},
                   {"retries", as_integer},
                   {"disable", as_flag}})(in);
}

Value as_dependency(const KeyValue& in) {
  Value made = table_of(
      {{"condition", one_of("service_started service_healthy service_completed_successfully")},
       {"required", as_flag},
       {"restart", as_flag}})(in);
  if (made["condition"].is_null()) made.set("condition", "service_started");
  if (made["required"].is_null()) made.set("required", true);
  return made;
}

Value as_volume(const KeyValue& in) {
  Value made = Object{};
  if (in.value.is<Object>()) {
    made = table_of({{"type", one_of("bind volume tmpfs")},
                     {"source", as_text},
                     {"target", as_text},
                     {"read_only", as_flag},
                     {"consistency", as_text},
                     {"bind", table_of({{"create_host_path", as_flag}, {"selinux", as_text}})},
                     {"volume", table_of({{"nocopy", one_of("false")}})},
                     {"tmpfs", table_of({{"size", as_bytes}, {"mode", as_text}})}})(in);
  } else {
    const std::string text = in.text();
    const std::vector<std::string_view> parts = split(text, ':');
    if (parts.empty() || parts.size() > 3 || text.starts_with(':') || text.ends_with(':'))
      throw Error(format("\"{}\" is no volume", text),
                  "write SOURCE:TARGET; a variable in it may be empty");
    made.add("type", parts.size() > 1 && text.find_first_of("./~") == 0 ? "bind" : "volume");
    if (parts.size() > 1) made.add("source", parts[0]);
    made.add("target", parts[parts.size() > 1 ? 1 : 0]);
    for (const std::string_view option : split(parts.size() == 3 ? parts[2] : "", ',')) {
      one_of("ro rw z Z cached delegated consistent")(in.with(option));
      if (option == "ro") made.set("read_only", true);
    }
  }
  if (made["type"].is_null() || made["target"].is_null() || !made["target"].text().starts_with('/'))
    throw Error("a volume needs a type, and an absolute target", "give it those");
  made.set("target", Caller().expand(made["target"].text()));
  if (made["type"].text() == "bind") made.set("source", as_path(in.with(made["source"])));
  return made;
}

std::pair<int, int> range_of_ports(std::string_view text) {
  const auto first = parse_number<uint16_t>(text.substr(0, text.find('-')));
  const auto last = parse_number<uint16_t>(text.substr(text.find('-') + 1));
  if (!first || !last || *last < *first || *last - *first > 256)
    throw Error(format("{} is no port, or too many", text), "write HOST_PORT:PORT");
  return {*first, *last};
}

Value as_ports(const KeyValue& in) {
  Value made = Value::Array{};
  for (const Value& item : items_or_none(in.value)) {
    Value port = Object{};
    if (item.is<Object>()) {
      port = table_of({{"target", as_text},
                       {"published", as_text},
                       {"protocol", as_text},
                       {"host_ip", as_text},
                       {"mode", as_text},
                       {"name", as_text},
                       {"app_protocol", as_text}})(in.with(item));
    } else {
      std::string text = scalar_text(item);
      if (const size_t slash = text.find('/'); slash != std::string::npos)
        port.add("protocol", text.substr(slash + 1));
      text = text.substr(0, text.find('/'));
      for (const char* field : {"target", "published", "host_ip"}) {
        const size_t start = std::string_view(field) == "host_ip" ? 0 : text.rfind(':') + 1;
        if (start < text.size()) port.add(field, text.substr(start));
        text.resize(start == 0 ? 0 : start - 1);
      }
    }
    if (port["protocol"].is_null()) port.set("protocol", "tcp");
    const auto [first, last] = range_of_ports(scalar_text(port["target"]));
    const int outside =
        port["published"].is_null() ? 0 : range_of_ports(port["published"].text()).first;
    for (int target = first; target <= last; ++target) {
      port.set("target", target);
      if (!port["published"].is_null())
        port.set("published", std::to_string(outside + target - first));
      made.push(port);
    }
  }
  return made;
}

Value as_extra_hosts(const KeyValue& in) {
  Value made = Value::Array{};
  const auto add = [&](const std::string& name, std::string address) {
    std::erase_if(address, [](char c) { return c == '[' || c == ']'; });
    if (name.empty() || name.find_first_of(" \t\n#") != std::string::npos ||
        (address != "host-gateway" && !Address::parse(address)))
      throw Error(format("{}={} is no name with an address", name, address), "write NAME=ADDRESS");
    made.push(format("{}={}", name, address));
  };
  if (in.value.is<Object>()) {
    for (const auto& [name, addresses] : in.value.members()) {
      for (const Value& address : items_or_none(addresses)) add(name, scalar_text(address));
    }
    return made;
  }
  for (const Value& item : items_or_none(in.value)) {
    const std::string text = scalar_text(item);
    add(text.substr(0, text.find_first_of("=:")), text.substr(text.find_first_of("=:") + 1));
  }
  return made;
}

Value as_env_file(const KeyValue& in) {
  if (!in.value.is<Object>()) return Object{{"path", as_path(in)}};
  Value made = table_of({{"path", as_path}, {"required", as_flag}})(in);
  if (made["path"].is_null()) throw Error("it has no path", "name one");
  return made;
}

Value as_extends(const KeyValue& in) {
  if (!in.value.is<Object>()) return Object{{"service", in.text()}};
  Value made = table_of({{"service", as_text}, {"file", as_path}})(in);
  if (made["service"].is_null()) throw Error("it has no service", "name one");
  return made;
}

Value as_deploy(const KeyValue& in) {
  const Normaliser as_resources =
      table_of({{"cpus", as_cpus}, {"memory", as_bytes}, {"pids", as_integer}});
  return table_of(
      {{"resources", table_of({{"limits", as_resources}, {"reservations", as_resources}})},
       {"replicas", one_of("1")},
       {"mode", one_of("replicated")},
       {"labels", as_it_is}})(in);
}

Value as_added_capability(const KeyValue& in) {
  const std::string name = lower_case(in.text());
  if (!is_among(name.substr(name.starts_with("cap_") ? 4 : 0),
                "chown dac_override fowner fsetid kill setgid setuid setpcap setfcap "
                "net_bind_service sys_chroot audit_write"))
    throw Error(ErrorKind::kForbidden, format("no task gets {}", in.text()), "take it out");
  return in.text();
}

Value as_restart(const KeyValue& in) {
  const std::string text = in.text() == "false" ? "no" : in.text();
  const size_t colon = text.find(':');
  one_of("no always unless-stopped on-failure")(in.with(text.substr(0, colon)));
  if (colon != std::string::npos) as_integer(in.with(text.substr(colon + 1)));
  return text;
}

Value as_privileged(const KeyValue& in) {
  if (as_flag(in).flag())
    throw Error(ErrorKind::kForbidden, "no task is privileged", "take it out");
  return false;
}

const Normaliser& service_table() {
  static const Normaliser table = table_of({
      {"build", as_build},
      {"cap_add", list_of(as_added_capability)},
      {"cap_drop", list_of(as_text)},
      {"command", as_command},
      {"configs", list_of(as_file_reference)},
      {"container_name", as_text},
      {"cpus", as_cpus},
      {"depends_on", named(as_dependency)},
      {"deploy", as_deploy},
      {"entrypoint", as_command},
      {"env_file", list_of(as_env_file)},
      {"environment", as_variables},
      {"extends", as_extends},
      {"extra_hosts", as_extra_hosts},
      {"group_add", list_of(as_integer)},
      {"healthcheck", as_health_check},
      {"hostname", as_text},
      {"image", as_text},
      {"links", list_of(as_text)},
      {"mem_limit", as_bytes},
      {"network_mode", one_of("none bridge default", "leave it out, and grant hosts with --allow")},
      {"networks", named(table_of({{"aliases", list_of(as_text)}, {"priority", as_integer}}))},
      {"pids_limit", as_integer},
      {"platform", as_platform},
      {"ports", as_ports},
      {"privileged", as_privileged},
      {"profiles", list_of(as_text)},
      {"pull_policy", one_of("missing if_not_present never build always")},
      {"read_only", as_flag},
      {"restart", as_restart},
      {"runtime", one_of("runc crun")},
      {"scale", one_of("1")},
      {"secrets", list_of(as_file_reference)},
      {"security_opt",
       list_of(one_of("no-new-privileges no-new-privileges:true no-new-privileges=true"))},
      {"stdin_open", as_flag},
      {"stop_grace_period", as_duration},
      {"tmpfs", list_of(as_text)},
      {"tty", as_flag},
      {"user", as_text},
      {"volumes", list_of(as_volume)},
      {"working_dir", as_text},
      {"x-stockade", as_it_is},
      // These change nothing here.
      {"annotations", as_it_is},
      {"attach", as_flag},
      {"cpu_shares", as_integer},
      {"develop", as_it_is},
      {"expose", list_of(as_text)},
      {"init", as_flag},
      {"labels", as_it_is},
      {"logging", as_it_is},
      {"mem_reservation", as_bytes},
      {"memswap_limit", as_bytes},
      {"shm_size", as_bytes},
      {"stop_signal", as_text},
  });
  return table;
}

Value merged_value(const std::string& key, const Value& base, const Value& over) {
  if (base.is<Object>() && over.is<Object>()) return merged_service(base, over);
  if (!base.is<Value::Array>() || !over.is<Value::Array>() ||
      is_among(key, "command entrypoint test"))
    return over;
  const auto identity = [&](const Value& item) {
    return to_byte_json(key == "volumes" && item.is<Object>() ? item["target"] : item);
  };
  Value::Array all = base.items();
  for (const Value& item : over.items()) {
    const auto same = std::ranges::find(all, identity(item), identity);
    (same == all.end() ? all.emplace_back() : *same) = item;
  }
  return all;
}

}  // namespace

std::string scalar_text(const Value& value) {
  if (value.is<bool>() || value.is<int64_t>()) return to_json(value);
  if (!value.is<std::string>())
    throw Error("it must be one plain value", "see the compose specification");
  return value.text();
}

Value::Array items_or_none(const Value& value) {
  constexpr size_t kMostItems = 1000;
  if (!value.is<Value::Array>()) return value.is_null() ? Value::Array{} : Value::Array{value};
  if (value.items().size() > kMostItems)
    throw Error(format("a list has more than {} items", kMostItems), "list fewer");
  return value.items();
}

Object members_or_none(const Value& value) {
  if (!value.is_null() && !value.is<Object>())
    throw Error("it must be a mapping", "see the compose specification");
  return value.is_null() ? Object{} : value.members();
}

Value normal_service(const Value& service, const std::string& key, const ComposeScope& scope) {
  return placed(service_table(), {service, key, scope});
}

Value normal_resource(const std::string& kind, const Value& resource, const std::string& key,
                      const ComposeScope& scope) {
  KeyTable table = {{"name", as_text}, {"labels", as_it_is}, {"external", one_of("false")}};
  if (kind == "networks")
    table.insert({{"driver", one_of("bridge")},
                  {"internal", as_flag},
                  {"attachable", as_flag},
                  {"enable_ipv6", one_of("false")}});
  if (kind == "volumes") table.insert_or_assign("external", as_flag);
  if (kind == "volumes") table.emplace("driver", one_of("local"));
  if (is_among(kind, "secrets configs"))
    table.insert({{"file", as_path}, {"environment", as_text}, {"content", as_text}});
  return placed(table_of(std::move(table)), {resource, key, scope});
}

Value merged_service(const Value& base, const Value& over) {
  Value made = base;
  for (const auto& [key, value] : over.members())
    made.set(key, merged_value(key, base[key], value));
  return made;
}

}  // namespace stockade::engine

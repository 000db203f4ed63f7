#include "policies/keys.h"

#include <algorithm>

#include "common/error.h"
#include "common/path.h"
#include "common/syscalls.h"
#include "common/text.h"

namespace stockade {
namespace {

using Shape = Key::Shape;

// A NUL would cut the text short wherever the kernel reads it.
const std::string& c_string(const Value& value) {
  if (value.text().find('\0') != std::string::npos) throw Error("holds a NUL byte", "remove it");
  return value.text();
}

std::string parse_path(std::string_view text) {
  if (text.empty()) throw Error("the path is empty", "name a file or directory");
  if (text == "~" || text.starts_with("~/")) {
    const std::string rest = normal_path("." + std::string(text.substr(1)));
    return rest == "." ? "~" : "~/" + rest;
  }
  if (text.starts_with('~')) {
    throw Error(format("\"{}\": only ~ and ~/ are expanded", text),
                "write the full path, or begin it with ./");
  }
  const std::string path = normal_path(text);
  return path.starts_with('~') ? "./" + path : path;
}

// A colon ends the path only if an absolute one follows, so most names with colons just work.
PathGrant parse_grant(const Value& value, const std::string& origin) {
  const std::string& text = c_string(value);
  const size_t colon = std::min(text.find(":/"), text.find(":~"));
  PathGrant grant{.path = parse_path(text.substr(0, colon)), .origin = origin};
  if (colon != std::string::npos) grant.inside = parse_path(text.substr(colon + 1));
  if (grant.inside == grant.path) grant.inside.clear();
  return grant;
}

Value spell_grant(const PathGrant& grant) {
  return grant.inside.empty() ? grant.path : format("{}:{}", grant.path, grant.inside);
}

std::string parse_pattern(const Value& value) {
  std::string pattern = parse_path(c_string(value));
  if (pattern.starts_with('!')) {
    throw Error(format("\"{}\": a pattern cannot be negated", pattern),
                "list what to hide; write \\! for a name that begins with it");
  }
  return pattern;
}

std::string parse_variable_name(const Value& value) {
  const std::string& name = c_string(value);
  if (name.empty() || name.find('=') != std::string::npos) {
    throw Error(format("\"{}\" is not a variable's name", name),
                "give names to pass_env, and values to env");
  }
  return name;
}

std::string parse_syscall(const Value& value) {
  const std::string& name = c_string(value);
  if (!is_syscall_name(name)) {
    throw Error(format("there is no system call named \"{}\"", name), "see man 2 syscalls");
  }
  return name;
}

// Each function below binds a key to the field that `field` picks out of a policy.

template <typename Field, typename Parse, typename Spell>
Key::Binding limit(Field field, Parse parse, Spell spell) {
  return {Shape::kValue,
          [=](Policy& p, const Value& v, const std::string&) { p.limits.*field = parse(v); },
          [=](const Policy& p) {
            const auto& amount = p.limits.*field;
            return amount ? Value(spell(*amount)) : Value("none");
          }};
}

// `words` are in the order of the enumeration.
template <typename Field>
Key::Binding choice(Field field, const std::vector<std::string_view>& words) {
  return {Shape::kValue,
          [=](Policy& p, const Value& v, const std::string&) {
            const auto word = std::ranges::find(words, v.text());
            if (word == words.end()) {
              throw Error(format("\"{}\" is not a choice here", v.text()),
                          format("write one of: {}", join(words, ", ")));
            }
            field(p) = static_cast<std::decay_t<decltype(field(p))>>(word - words.begin());
          },
          [=](const Policy& p) { return Value(words.at(static_cast<size_t>(field(p)))); }};
}

Key::Binding grants(std::set<PathGrant> FilePolicy::* field) {
  return {Shape::kList,
          [=](Policy& p, const Value& v, const std::string& origin) {
            (p.files.*field).insert(parse_grant(v, origin));
          },
          [=](const Policy& p) {
            Value items = Value::Array{};
            for (const PathGrant& grant : p.files.*field) items.push(spell_grant(grant));
            return items;
          }};
}

template <typename Field>
Key::Binding names(Field field, std::string (*parse)(const Value&)) {
  return {Shape::kList,
          [=](Policy& p, const Value& v, const std::string&) { field(p).insert(parse(v)); },
          [=](const Policy& p) { return Value::list(field(p)); }};
}

Key::Binding volumes() {
  Key::Binding binding = grants(&FilePolicy::volumes);
  binding.set = [](Policy& p, const Value& v, const std::string& origin) {
    const PathGrant volume = parse_grant(v, origin);
    if (volume.inside.empty())
      throw Error(format("\"{}\" has no place", v.text()), "write NAME:/PATH or NAME:~/PATH");
    check_name(volume.path);
    p.files.volumes.insert(volume);
  };
  return binding;
}

Key::Binding workspace() {
  return {Shape::kValue,
          [](Policy& p, const Value& v, const std::string& origin) {
            if (v.text().starts_with("image:")) {
              throw Error("this version of Stockade has no images", "name a directory");
            }
            p.files.workspace = parse_grant(v, origin);
          },
          [](const Policy& p) { return spell_grant(p.files.workspace); }};
}

Key::Binding working_directory() {
  return {Shape::kValue,
          [](Policy& p, const Value& v, const std::string&) {
            p.process.cwd = parse_path(c_string(v));
          },
          [](const Policy& p) { return Value(p.process.cwd); }};
}

Key::Binding variables() {
  return {Shape::kTable,
          [](Policy& p, const Value& v, const std::string&) {
            for (const auto& [name, value] : v.members()) {
              if (!value.is<std::string>()) {
                throw Error(format("the value of {} is not a string", name), "put it in quotes");
              }
              p.process.env[parse_variable_name(name)] = c_string(value);
            }
          },
          [](const Policy& p) {
            Value table = Object{};
            for (const auto& [name, value] : p.process.env) table.add(name, value);
            return table;
          }};
}

Key::Binding nesting() {
  return {Shape::kSwitch,
          [](Policy& p, const Value& v, const std::string&) { p.process.nested = v.flag(); },
          [](const Policy& p) { return Value(p.process.nested); }};
}

void allow_target(Policy& policy, const Value& value, const std::string&) {
  const std::string target = lower_case(value.text());
  const size_t colon = target.rfind(':');
  const std::string host = target.substr(0, colon);
  if (host != "localhost" && host != "localhost.") {
    throw Error(format("\"{}\": this version of Stockade grants only the name localhost", target),
                "write localhost:PORT");
  }
  std::set<uint16_t>& ports = policy.network.loopback_ports;
  if (colon == std::string::npos) {
    ports.insert({80, 443});
  } else if (const auto port = parse_number<uint16_t>(target.substr(colon + 1)); port && *port) {
    ports.insert(*port);
  } else {
    throw Error(format("\"{}\" has no valid port", target), "write a port from 1 to 65535");
  }
  if (ports.size() > kMaxLoopbackPorts) {
    throw Error(format("more than {} ports are granted", kMaxLoopbackPorts), "grant fewer");
  }
}

Value allowed_targets(const Policy& policy) {
  Value targets = Value::Array{};
  for (const uint16_t port : policy.network.loopback_ports) {
    targets.push(format("localhost:{}", port));
  }
  return targets;
}

#define FIELD(member) ([](auto& policy) -> auto& { return policy.member; })

std::vector<Key> make_keys() {
  const std::identity as_is;
  return {
      {"confinement", "--confinement", "require|auto",
       "With auto, run without cgroup budgets where none can be had",
       choice(FIELD(confinement), {"require", "auto"})},

      {"limits.time", "--time", "DURATION", "Wall time (default 1h)",
       limit(&Limits::time, parse_duration, spell_duration)},
      {"limits.cpu_time", "--cpu-time", "DURATION", "Processor time of the whole tree",
       limit(&Limits::cpu_time, parse_duration, spell_duration)},
      {"limits.cpus", "--cpus", "NUMBER", "Processors' worth of time at once",
       limit(&Limits::cpus, parse_cpus, as_is)},
      {"limits.memory", "--memory", "SIZE", "Memory of the whole tree (default 4GiB)",
       limit(&Limits::memory, parse_size, spell_size)},
      {"limits.processes", "--processes", "COUNT", "Processes and threads (default 4096)",
       limit(&Limits::processes, parse_count, as_is)},
      {"limits.output", "--output", "SIZE", "Bytes on stdout and stderr (default 1GiB)",
       limit(&Limits::output, parse_size, spell_size)},
      {"limits.disk", "--disk", "SIZE", "Room for the task's own files",
       limit(&Limits::disk, parse_size, spell_size)},
      {"limits.on_memory", "--on-memory", "end-task|kill-process",
       "What running out of memory does",
       choice(FIELD(limits.on_memory), {"end-task", "kill-process"})},

      {"files.workspace", "--workspace", "PATH[:INSIDE]", "The directory to work in (default .)",
       workspace()},
      {"files.mode", "--mode", "copy|in-place|read-only|none", "How the task sees the workspace",
       choice(FIELD(files.mode), {"copy", "in-place", "read-only", "none"})},
      {"files.read", "--read", "PATH[:INSIDE]", "Show a path, read-only",
       grants(&FilePolicy::read)},
      {"files.read_if_present", "--read-if-present", "PATH[:INSIDE]",
       "The same, for a path that may not exist", grants(&FilePolicy::read_if_present)},
      {"files.write", "--write", "PATH[:INSIDE]", "Let the task change a path on the host",
       grants(&FilePolicy::write)},
      {"files.copy", "--copy", "PATH[:INSIDE]", "Give the task a private, writable copy",
       grants(&FilePolicy::copy)},
      {"files.volumes", "--volume", "NAME:INSIDE", "A directory that is kept between tasks",
       volumes()},
      {"files.protect", "--protect", "PATTERN", "Have apply hold back what matches",
       names(FIELD(files.protect), parse_pattern)},
      {"files.hide", "--hide", "PATTERN", "Hide what matches, such as .env or 'secrets/**'",
       names(FIELD(files.hide), parse_pattern)},

      {"process.user", "--user", "user|root", "Who the task is, inside only",
       choice(FIELD(process.user), {"user", "root"})},
      {"process.cwd", "--cwd", "PATH", "Where the command starts", working_directory()},
      {"process.env", "--env", "NAME[=VALUE]", "Set a variable, or pass on the caller's",
       variables()},
      {"process.pass_env", "", "", "", names(FIELD(process.pass_env), parse_variable_name)},
      {"process.allow_syscalls", "--allow-syscall", "NAME", "Add a system call to the allow-list",
       names(FIELD(process.allow_syscalls), parse_syscall)},
      {"process.deny_syscalls", "--deny-syscall", "NAME", "Take a system call off the allow-list",
       names(FIELD(process.deny_syscalls), parse_syscall)},
      {"process.nested", "--nested", "", "Let the task make namespaces of its own", nesting()},

      {"network.allow",
       "--allow",
       "localhost:PORT",
       "Let the task reach a port of the host's loopback",
       {Shape::kList, allow_target, allowed_targets}},
  };
}

#undef FIELD

}  // namespace

void check_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (name.empty() || name.size() > 64 || !std::isalnum(static_cast<unsigned char>(name[0])) ||
      !std::ranges::all_of(name, is_allowed)) {
    throw Error(format("\"{}\" is not a valid name", name),
                "use up to 64 letters, digits, dots, dashes and underscores, beginning with a "
                "letter or digit");
  }
}

std::span<const Key> policy_keys() {
  static const std::vector<Key> keys = make_keys();
  return keys;
}

const Key* find_key(std::string_view name) {
  const auto key = std::ranges::find(policy_keys(), name, &Key::name);
  return key == policy_keys().end() ? nullptr : &*key;
}

void set_key(Policy& policy, const Key& key, const Value& value, const std::string& origin) {
  try {
    key.binding.set(policy, value, origin);
  } catch (const Error& error) {
    if (!error.cure().empty()) throw error.at(origin);
    const bool is_switch = key.binding.shape == Shape::kSwitch;
    const bool is_table = key.binding.shape == Shape::kTable;
    throw error.at(origin).with_cure(is_switch  ? "write true or false, without quotes"
                                     : is_table ? "write a table of names and values"
                                                : "write it as a string, in quotes");
  }
}

}  // namespace stockade

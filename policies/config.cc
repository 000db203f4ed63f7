#include "policies/config.h"

#include "base/error.h"
#include "base/os/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/policy.h"
#include "policies/syntax.h"

namespace stockade::policies {
namespace {

Field section(const Place& top, const std::string& key, const std::vector<Field>& fields) {
  return {key, [=](const Value& table) { read_table(table, top / key, fields); }, true};
}

template <typename Entry>
Field entries(const Place& top, const std::string& key, std::map<std::string, Entry>& found) {
  const auto read = [=, &found](const Value& tables) {
    for (const auto& [name, table] : members_at(tables, top / key)) {
      try {
        check_name(name);
      } catch (const Error& error) {
        throw error.at((top / key).of(table));
      }
      found[name] = Entry::from(name, table, top / key / name);
    }
  };
  return {key, read, true};
}

std::string parse_cgroup_parent(const Value& value) {
  if (!value.is<std::string>() || !value.text().starts_with('/'))
    throw Error("not an absolute path", "name a directory under /sys/fs/cgroup");
  return normal_path(value.text());
}

// A number of days or gigabytes, read as seconds or bytes, would remove every task.
Value with_unit(Value value) {
  if (!value.is<std::string>() || parse_number<double>(trim(value.text())))
    throw Error("it has no unit", "write an age as \"30d\", and a size as \"10GiB\"");
  return value;
}

std::optional<int64_t> parse_milliseconds(const Value& value) {
  const std::optional<Duration> duration = parse_duration(value);
  return duration ? std::optional(duration->count()) : std::nullopt;
}

}  // namespace

Config Config::load(const std::string& directory, const FileAccess& access) {
  return read(directory, access.open_setting_if_present(join_path(directory, "config.toml")));
}

Config Config::read(const std::string& directory, const Fd& file) {
  Config config{join_path(directory, "config.toml")};
  if (!file) return config;

  const Place top{config.path};
  const Value document =
      parse_definition(read_named(file.get(), config.path, kMaxDefinitionSize), config.path);
  read_table(
      document, top,
      {section(
           top, "cgroup",
           {{"parent", [&](const Value& v) { config.cgroup_parent = parse_cgroup_parent(v); }}}),
       section(
           top, "retention",
           {{"age",
             [&](const Value& v) { config.retention.age_ms = parse_milliseconds(with_unit(v)); }},
            {"size", [&](const Value& v) { config.retention.bytes = parse_size(with_unit(v)); }}}),
       section(top, "network",
               {{"ca_files", [&](const Value& v) { config.ca_files = v.texts(); }},
                {"upstream_proxy", [&](const Value& v) { config.upstream_proxy = v.text(); }}}),
       {"service",
        [&](const Value& v) { config.service = ServiceSettings::from(v, top / "service"); }, true},
       {"defaults", [&](const Value& v) { config.defaults = members_at(v, top / "defaults"); },
        true},
       {"projects", [&](const Value& v) { config.projects = members_at(v, top / "projects"); },
        true},
       entries(top, "callers", config.callers),
       entries(top, "credentials", config.credentials),
       entries(top, "providers", config.providers)});
  for (const auto& [name, provider] : config.providers) {
    if (document["providers"][name].find("base_url")) config.providers_with_urls.insert(name);
  }
  return config;
}

}  // namespace stockade::policies

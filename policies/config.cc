#include "policies/config.h"

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "policies/document.h"
#include "policies/syntax.h"

namespace stockade {

namespace {

void set(Config& config, const std::string& key, const Value& value) {
  if (key == "cgroup.parent") {
    if (!value.is<std::string>() || !value.text().starts_with('/'))
      throw Error("not an absolute path", "name a directory under /sys/fs/cgroup");
    config.cgroup_parent = normal_path(value.text());
  } else if (key == "retention.age") {
    const std::optional<Duration> age = parse_duration(value);
    config.retention.age_ms = age ? std::optional(age->count()) : std::nullopt;
  } else if (key == "retention.size") {
    config.retention.bytes = parse_size(value);
  } else {
    throw Error("unknown key",
                "remove it; this version of Stockade has only: cgroup.parent, retention.age, "
                "retention.size");
  }
}

}  // namespace

Config Config::load(const std::string& directory) {
  const std::string path = join_path(directory, "config.toml");
  Config config;
  if (!open_if_present(AT_FDCWD, path, O_PATH)) return config;

  const auto take = [&](const std::string& key, const Value& value) {
    try {
      set(config, key, value);
    } catch (const Error& error) {
      throw error.at(place_of(value, path, key));
    }
  };
  const Value document = parse_definition(read_file(AT_FDCWD, path, kMaxDefinitionSize), path);
  for (const auto& [section, table] : document.members()) {
    if (!table.is<Object>()) take(section, table);
    for (const auto& [key, value] : table.members()) take(format("{}.{}", section, key), value);
  }
  return config;
}

}  // namespace stockade

#include "policies/config.h"

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "policies/document.h"
#include "policies/syntax.h"

namespace stockade {

Config Config::load(const std::string& directory) {
  const std::string path = join_path(directory, "config.toml");
  Config config;
  if (!open_if_present(AT_FDCWD, path, O_PATH)) return config;

  const auto unknown = [&](const Value& value, const std::string& key) {
    return Error(format("{}: unknown key", place_of(value, path, key)),
                 "remove it; this version of Stockade has only parent, in [cgroup]");
  };
  const Value document = parse_definition(read_file(AT_FDCWD, path, kMaxDefinitionSize), path);
  for (const auto& [section, table] : document.members()) {
    if (section != "cgroup" || !table.is<Object>()) throw unknown(table, section);
    for (const auto& [key, value] : table.members()) {
      if (key != "parent") throw unknown(value, "cgroup." + key);
      if (!value.is<std::string>() || !value.text().starts_with('/')) {
        throw Error(format("{}: not an absolute path", place_of(value, path, "cgroup.parent")),
                    "name a directory under /sys/fs/cgroup");
      }
      config.cgroup_parent = normal_path(value.text());
    }
  }
  return config;
}

}  // namespace stockade

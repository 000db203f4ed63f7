#include "supervisor/files/packages.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/links.h"
#include "base/os/public_config.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::supervisor {
namespace {

bool is_public(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) return (status.st_mode & S_IROTH) && (status.st_mode & S_IXOTH);
  return S_ISREG(status.st_mode) && (status.st_mode & S_IROTH);
}

// A grant from elsewhere into the package would need a mount point, which cannot be made there.
bool is_in_the_way(const Grant& grant, const std::string& package) {
  return path_within(package, grant.target) ||
         (path_within(grant.target, package) && grant.source != grant.target);
}

}  // namespace

void add_packages(Grants& grants, const std::set<std::string>& names, const Caller& caller,
                  bool privileged) {
  if (names.empty()) return;
  const std::string opt = real_path("/opt");
  const std::string home = real_path(caller.home);
  for (const std::string& name : names) {
    const std::string target = join_path("/opt", name);
    const std::string source = real_path(target);
    if (source.empty() || path_within(source, opt).value_or("").empty() ||
        path_within(home, source) || path_within(caller.home, target) ||
        std::ranges::any_of(grants.list,
                            [&](const Grant& grant) { return is_in_the_way(grant, target); }))
      continue;
    Fd fd = open_at(AT_FDCWD, source, O_PATH | O_NOFOLLOW);
    const struct stat status = status_of(fd.get());
    if (!is_public(status) || (!privileged && status.st_uid == caller.uid)) continue;
    grants.list.push_back({Exposure::kRead, kPackagesKey, source, target, std::move(fd), status});
  }
}

HiddenPaths credential_stores_in(const Grant& package) {
  HiddenPaths stores;
  if (!package.is_directory()) return stores;
  for (const std::string folder : {"", "conf", "config", "etc"}) {
    const Fd directory = descend(package.fd.get(), folder);
    if (!directory || !is_public(status_of(directory.get()))) continue;
    for (const std::string& name : list_directory(directory.get())) {
      if (name == ".git") stores[join_path(folder, name)] = Hide::kWhole;
      if (!is_credential_store(name) && !name.ends_with(".key") && !name.starts_with("id_"))
        continue;
      const std::optional<struct stat> status = status_at(directory.get(), name);
      if (status && S_ISREG(status->st_mode)) stores[join_path(folder, name)] = Hide::kWhole;
    }
  }
  return stores;
}

}  // namespace stockade::supervisor

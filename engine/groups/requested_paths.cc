#include "engine/groups/requested_paths.h"

#include <algorithm>

#include "base/os/fd.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/run/container_policy.h"

namespace stockade::engine {
namespace {

bool is_within_any(const std::vector<std::string>& roots, const std::string& path) {
  return std::ranges::any_of(
      roots, [&](const std::string& root) { return path_within(path, root).has_value(); });
}

}  // namespace

RequestedPaths::RequestedPaths(const Context& context, const std::string& folder,
                               policies::FilePolicy& files, bool is_trusted)
    : caller_(context.caller),
      folder_(real(folder)),
      is_trusted_(is_trusted),
      is_hidden_(hidden_path_test(context, files)) {
  for (std::set<policies::PathGrant>* grants : {&files.read, &files.copy, &files.write}) {
    std::erase_if(*grants, [&](const policies::PathGrant& grant) {
      if (!grant.inside.empty()) return false;
      readable_.push_back(real(caller_.expand(grant.path)));
      if (grants == &files.write) writable_.push_back(readable_.back());
      return true;
    });
  }
}

std::string RequestedPaths::real(const std::string& path) const {
  const AsCaller as_caller(caller_);
  const std::string found = real_path(path);
  return found.empty() && path.size() > 1 ? join_path(real(parent_path(path)), base_name(path))
                                          : found;
}

// A socket or a device is more than a file. And a file that lies in the home does not get all of
// it.
bool RequestedPaths::is_in_folder(const std::string& real_path) const {
  struct stat status{};
  const AsCaller as_caller(caller_);
  if (lstat(real_path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) &&
      !S_ISDIR(status.st_mode))
    return false;
  if (!path_within(real(caller_.home), folder_)) return path_within(real_path, folder_).has_value();
  return real_path == join_path(folder_, ".env");
}

std::optional<Error> RequestedPaths::refusal(const std::string& path,
                                             const std::string& key) const {
  const std::string place = real(path);
  if (is_hidden_(place))
    return Error(ErrorKind::kForbidden, format("{}: {} is hidden", key, place),
                 "take it out of the file");
  if (is_trusted_ || is_in_folder(place) || is_within_any(readable_, place)) return std::nullopt;
  return Error(ErrorKind::kForbidden, format("{}: {} needs your grant", key, place),
               "--read " + shell_quoted(place));
}

bool RequestedPaths::may_write(const std::string& path) const {
  return is_within_any(writable_, real(path));
}

}  // namespace stockade::engine

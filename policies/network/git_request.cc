#include "policies/network/git_request.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "policies/network/rule.h"

namespace stockade::policies {
namespace {

// Those of GitHub, GitLab, Gitea, Bitbucket and Azure DevOps, wherever they are installed.
constexpr auto kApiPaths = std::to_array<const char*>(
    {"/**/api/v[0-9]*/**", "/**/api/[0-9]*/**", "/**/api/graphql/**", "/**/rest/api/**",
     "/**/_apis/**", "/**/-/**", "/**/_new/**", "/**/_edit/**", "/repos/**", "/repositories/**",
     "/graphql/**", "/2.0/**"});

constexpr auto kLfsPosts =
    std::to_array<const char*>({"/**/info/lfs/objects/batch", "/**/info/lfs/objects/verify",
                                "/**/info/lfs/verify", "/**/info/lfs/locks/verify"});
constexpr auto kLfsPuts = std::to_array<const char*>(
    {"/**/info/lfs/objects/*", "/**/info/lfs/objects/*/*", "/**/gitlab-lfs/objects/*/*"});

}  // namespace

GitRequest git_request_of(const std::string& host, const std::string& method,
                          const std::string& target) {
  const RequestPath path(target);
  const auto is = [&](const char* pattern) { return path.surely_matches(pattern); };
  const bool may_be_api =
      host.starts_with("api.github.") || path.is_ambiguous() ||
      std::ranges::any_of(kApiPaths, [&](const char* pattern) { return path.may_match(pattern); });
  if (is_among(method, "GET HEAD"))
    return !may_be_api &&
                   (is("/**/info/refs") || is("/**/info/lfs/objects/**") || is("/**/gitlab-lfs/**"))
               ? GitRequest::kGitRead
               : GitRequest::kRead;
  // An API may take its parameters from the query.
  if (may_be_api || target.find('?') != std::string::npos) return GitRequest::kOther;
  if (method == "POST" && is("/**/git-upload-pack")) return GitRequest::kFetch;
  if (method == "POST" && is("/**/git-receive-pack")) return GitRequest::kPush;
  if ((method == "POST" && std::ranges::any_of(kLfsPosts, is)) ||
      (method == "PUT" && std::ranges::any_of(kLfsPuts, is)))
    return GitRequest::kLfs;
  return GitRequest::kOther;
}

bool may_be_push(const std::string& method, const std::string& target) {
  const RequestPath path(target);
  return !is_among(method, "GET HEAD") &&
         (path.is_ambiguous() || path.may_match("/**/*receive-pack*/**"));
}

}  // namespace stockade::policies

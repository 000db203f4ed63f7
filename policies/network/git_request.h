#pragma once

#include <cstdint>
#include <string>

namespace stockade::policies {

// What an HTTP request to a forge is, as far as its method and path show.
enum class GitRequest : uint8_t { kOther, kRead, kGitRead, kFetch, kLfs, kPush };

// A forge's API writes a file at any path that a request names, so a path that ends as git's does
// is kOther if it could be part of an API.
GitRequest git_request_of(const std::string& host, const std::string& method,
                          const std::string& target);

// Returns whether some server could take the request for a push.
bool may_be_push(const std::string& method, const std::string& target);

}  // namespace stockade::policies

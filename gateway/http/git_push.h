#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gateway/http/transaction.h"

namespace stockade::gateway {

// The commands at the start of a request to git-receive-pack, as gitprotocol-pack(5) gives them.
struct GitPush {
  struct Update {
    std::string from;
    std::string to;
    std::string ref;

    bool deletes() const { return to.find_first_not_of('0') == std::string::npos; }
  };

  std::vector<Update> updates;  // None in the probe that git sends before a large push.
  std::string capabilities;
  std::string bytes;  // What has been read of the body, and is still to be sent on.

  // Reads up to the end of the commands. Throws a Refusal at anything that a server could read in
  // another way.
  static GitPush read(const http::Head& head, const std::function<std::string()>& receive);

  std::string summary() const;  // Each ref, with its old and new commits.
  // Returns the body of a reply that refuses every ref, from which git shows `reason` to its user.
  std::string rejection(const std::string& reason) const;
};

}  // namespace stockade::gateway

#pragma once

#include <string>
#include <vector>

#include "base/folder.h"
#include "policies/config.h"
#include "policies/policy.h"

namespace stockade::policies {

// A harness's three contracts, read from a copy of its folder. Reading runs none of its code.
struct Harness {
  // A part of the folder that its policy shows somewhere else too.
  struct Part {
    std::string path;
    std::string inside;
    bool is_writable;
  };

  Folder folder;
  // These two have every default, and the text of each file that they name.
  Value agent;
  Value acceptance;
  Policy policy;  // What it asks for, over the default one.
  std::vector<Part> parts;
  std::string digest;
  // Of its policy with today's shipped policies. Two folders can share `digest` and differ in this:
  // one extends a shipped policy, and the other spells out what that policy used to say.
  std::string policy_digest;

  // `name` is for errors.
  static Harness from(Folder folder, const std::string& name);

  bool has_own_command() const { return !agent["command"].items().empty(); }
  enum class Judged : uint8_t { kByItself, kByCallerToo };  // With --check.

  // The policy that it may have with no approval.
  Policy unapproved_policy(const Config& config, Judged judged) const;
  // What it asks for beyond that, a line each.
  std::vector<std::string> asks(const Config& config, Judged judged) const;
};

inline constexpr double kDefaultHarnessCost = 1;

}  // namespace stockade::policies

#pragma once

#include "base/os/sockets.h"
#include "policies/policy.h"

namespace stockade::protocol {

// What a supervisor must know of a sandbox's network. The gateway decides all the rest.
struct Egress {
  Value policy = Object{};  // These two are passed to the gateway unread.
  Value wiring;
  std::vector<std::string> revoked;  // Targets that were revoked in an earlier run.
  std::vector<SocketAddress> doors;  // Loopback ports that the gateway serves.
  std::vector<SocketAddress> traps;  // For every other address of their families.
  std::vector<uint16_t> published;   // Ports of the host.
  std::map<std::string, std::string> placeholders;
  std::vector<std::string> doubts;
  std::optional<policies::Duration> ask_time;
  bool has_providers = false;
  bool changes_trust = false;
};

// A policy as a supervisor takes it: read already, and joined with what was found on this host.
struct LaunchSpec {
  policies::Confinement confinement = policies::Confinement::kRequire;
  policies::Limits limits;
  policies::FilePolicy files;
  policies::ProcessPolicy process;
  policies::AuditLevel audit = policies::AuditLevel::kFiles;
  std::string setup;  // The command that runs first.
  Egress egress;
  std::vector<std::string> warnings;               // For the result.
  std::map<std::string, Egress> egress_of_checks;  // By the hosts of a check, joined with spaces.

  static LaunchSpec read(LaunchSpec spec) { return spec; }
  LaunchSpec plain() const { return *this; }
};

}  // namespace stockade::protocol

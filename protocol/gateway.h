#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "policies/policy.h"
#include "protocol/message.h"

namespace stockade::protocol {

// A parsed policy on its way from the client to the gateway, which parses no document. The
// supervisor passes the value on without decoding it. What the gateway has no use for is left out:
// the process table, and all of the files table but `private_paths`.
Value encode_gateway_policy(policies::Policy policy);
policies::Policy decode_gateway_policy(const Value& encoded);

}  // namespace stockade::protocol

// The messages between a supervisor and its gateway, which use two sockets.
//
// The first carries Serve, and then all that the gateway says. A message that names a Reply is a
// call: the whole gateway waits until the supervisor sends that reply.
// The second carries the supervisor's commands, so that a command is never mistaken for a reply.
namespace stockade::protocol::to_gateway {

// The first message.
struct Serve {
  static constexpr std::string_view kType = "serve";
  static constexpr std::string_view kFields = "policy wiring revoked published";
  Value policy;                      // From encode_gateway_policy().
  Value network_config;              // From policies::NetworkConfig::to_value().
  std::vector<std::string> revoked;  // Targets that were revoked in an earlier run.
  size_t published = 0;              // How many of `listeners` are for published ports.
  AttachedFd commands;
  AttachedFd secrets;      // A sealed file of JSON.
  AttachedFd name_server;  // A UDP socket in the task's network namespace.
  AttachedFds listeners;   // First the published ports of the host, then those in the task.
};

// Replies.

struct Done {
  static constexpr std::string_view kType = "done";
};

// Whether the task has opened a private file.
struct PrivateFileUse {
  static constexpr std::string_view kType = "done";
  static constexpr std::string_view kFields = "was_opened";
  bool was_opened = false;
};

// Unconnected TCP sockets in the task's network namespace. There are none if it lacks the family.
struct Sockets {
  static constexpr std::string_view kType = "done";
  AttachedFds sockets;
};

// Orders.

// Settles a from_gateway::Ask.
struct Answer {
  static constexpr std::string_view kType = "answer";
  static constexpr std::string_view kFields = "question granted is_final reason";
  int64_t question = 0;
  bool granted = false;
  bool is_final = false;  // A refusal holds for the rest of the run, and is not asked again.
  std::string reason;
};

// Withdraws a grant, and closes the connections that relied on it. The gateway then sends Applied.
struct Revoke {
  static constexpr std::string_view kType = "revoke";
  static constexpr std::string_view kFields = "target";
  std::string target;
};

// Widens the policy. The gateway then sends Applied, unchanged if a target is denied for good.
struct Widen {
  static constexpr std::string_view kType = "widen";
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  std::map<uint16_t, uint16_t> publish;
  std::string no_proxy;
  size_t published = 0;  // As in Serve, like the next two.
  AttachedFd secrets;
  AttachedFds listeners;
};

// Replaces some secrets, such as a login's token that is about to expire.
struct Renew {
  static constexpr std::string_view kType = "renew";
  AttachedFd secrets;
};

// As Revoke, for all that setup.allow granted.
struct EndSetup {
  static constexpr std::string_view kType = "end_setup";
};

// The task has ended. The gateway passes on what the task had sent, and then exits.
struct Drain {
  static constexpr std::string_view kType = "drain";
};

// The gateway resets every connection, and exits.
struct Stop {
  static constexpr std::string_view kType = "stop";
};

}  // namespace stockade::protocol::to_gateway

namespace stockade::protocol::from_gateway {

// Journals an event before it takes effect. The field "via" is the address that the task connected
// to, from which the audit finds the process.
struct Record {
  static constexpr std::string_view kType = "record";
  static constexpr std::string_view kFields = "event fields";
  using Reply = to_gateway::Done;
  std::string event;
  Value fields;
};

// Journals an event that has happened already, so the gateway does not wait.
struct Note {
  static constexpr std::string_view kType = "note";
  static constexpr std::string_view kFields = "event fields";
  std::string event;
  Value fields;
};

// Puts a question to the operator. The decision comes later, as an Answer.
struct Ask {
  static constexpr std::string_view kType = "ask";
  static constexpr std::string_view kFields = "question kind target";
  using Reply = to_gateway::Done;
  int64_t question = 0;
  std::string kind;  // "host", "registries", "request", "push" or "private".
  std::string target;
};

// The task has reached a limit, and must end.
struct Exhausted {
  static constexpr std::string_view kType = "exhausted";
  static constexpr std::string_view kFields = "limit";
  using Reply = to_gateway::Done;
  std::string limit;  // "upload", "tokens" or "cost".
};

// Asks whether the task has opened a private file.
struct CheckPrivateFiles {
  static constexpr std::string_view kType = "private";
  using Reply = to_gateway::PrivateFileUse;
};

// Asks for sockets with which to carry a published port's connections into the task.
struct MakeSockets {
  static constexpr std::string_view kType = "sockets";
  static constexpr std::string_view kFields = "is_v4";
  using Reply = to_gateway::Sockets;
  bool is_v4 = false;
};

// The certificates that the task is to trust, as sealed files. If the policy changes the task's
// trust, this is the gateway's first message.
struct Trust {
  static constexpr std::string_view kType = "trust";
  AttachedFd all_roots;    // PEM: the system's roots and the added ones.
  AttachedFd added_roots;  // PEM: ca_files, and the gateway's own authority.
  AttachedFd java_store;   // All the roots, as a Java key store.
};

// A Revoke, a Widen or an EndSetup has taken effect.
struct Applied {
  static constexpr std::string_view kType = "obeyed";
  static constexpr std::string_view kFields = "changed";
  bool changed = false;  // False if the order withdrew nothing and closed nothing.
};

}  // namespace stockade::protocol::from_gateway

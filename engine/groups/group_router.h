#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "protocol/control.h"

namespace stockade::engine {

// Passes IP packets between the members of a group, which are numbered from 0. A packet passes only
// from a member's own address, to one that shares a network with it, and once both have recorded
// that port.
class GroupRouter {
 public:
  struct Member {
    std::string name;
    uint32_t host_number;
    std::set<std::string> networks;
  };
  struct Hooks {
    // Returns false if the member is not running.
    std::function<bool(size_t member, std::string_view packet)> deliver;
    // Returns false if the member's journal did not take it.
    std::function<bool(size_t member, const protocol::request::RecordPeer&)> record;
  };

  GroupRouter(std::vector<Member> members, Hooks hooks)
      : members_(std::move(members)), hooks_(std::move(hooks)) {}

  void route(size_t from, std::string_view packet);
  void forget(size_t member);  // Its next run has a new journal.

 private:
  using Flow =
      std::tuple<size_t, size_t, uint8_t, uint16_t, uint16_t>;  // Members, protocol, ports.

  bool is_recorded(size_t from, size_t to, std::string_view packet, bool is_denied);

  std::vector<Member> members_;
  Hooks hooks_;
  std::set<Flow> recorded_;   // With 0 for the port of the source.
  std::set<Flow> datagrams_;  // What is sent back on one of these is a reply.
};

}  // namespace stockade::engine

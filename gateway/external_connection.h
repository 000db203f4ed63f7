#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/io/stream.h"
#include "gateway/supervisor_client.h"

namespace stockade::gateway {

inline constexpr size_t kMostConnections = 2048;

// Counts that all of a task's external connections share.
struct TrafficTotals {
  std::optional<uint64_t> upload_limit;
  uint64_t sent = 0;
  size_t open = 0;
};

// One connection between the gateway and the outside. It journals its start and its end, counts its
// bytes, and enforces the task's limits on uploads and on open connections.
class ExternalConnection : public TrafficCounter {
 public:
  // Records `event` before any socket exists. Throws a Refusal if too many connections are open.
  ExternalConnection(SupervisorClient& supervisor, TrafficTotals& totals, std::string_view event,
                     Object fields);
  ExternalConnection(const ExternalConnection&) = delete;
  ExternalConnection& operator=(const ExternalConnection&) = delete;
  ~ExternalConnection() override;

  size_t room_for(size_t wanted) override;
  void count(size_t sent, size_t received) override;

  int64_t number() const { return number_; }

  std::unique_ptr<Socket> socket;
  std::string address;  // The address that answered.
  // The server's first bytes, if they came along with the upstream proxy's reply to CONNECT.
  std::string early;

 private:
  SupervisorClient& supervisor_;
  TrafficTotals& totals_;
  int64_t number_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
};

}  // namespace stockade::gateway

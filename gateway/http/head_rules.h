#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gateway/io/stream.h"
#include "gateway/refusal.h"

namespace stockade::gateway {

inline constexpr size_t kLargestHead = 64 << 10;
Refusal oversized_head();

struct Header {
  std::string name;
  std::string value;

  bool is(std::string_view other) const;
};
using Headers = std::vector<Header>;

// The start of a request or a reply, in any version of HTTP. What concerns only one connection is
// not among the headers: each side's framing is read on its own, and written anew.
struct Head {
  std::string method;
  std::string authority;
  std::string target;
  int status = 0;
  std::string reason;

  Headers headers;
  std::optional<uint64_t> length;
  bool has_body = false;
  bool is_websocket = false;

  const std::string* find(std::string_view name) const;
  void remove(std::string_view name);
  void set(std::string name, std::string value);
  void drop_hop_by_hop();
};

// The host and port of a Host header; the port is 0 if it has none. Throws a Refusal.
policies::Endpoint endpoint_named_by(const std::string& authority);

// One request and its reply, with one peer. One fiber may receive while another sends.
class Leg {
 public:
  Leg() = default;
  Leg(const Leg&) = delete;
  Leg& operator=(const Leg&) = delete;
  // Unless both messages are whole, the peer sees a break.
  virtual ~Leg() = default;

  virtual Head receive_head() = 0;         // Interim replies are skipped.
  virtual std::string receive_body() = 0;  // Empty at the end.
  virtual Headers trailers() = 0;

  virtual void send_head(const Head& head) = 0;
  virtual void send_body(std::string_view bytes) = 0;
  virtual void send_end(const Headers& trailers) = 0;

  // After an upgrade: the connection itself, and what had been read from it already.
  virtual std::pair<Stream*, std::string> take_over() { throw Error("HTTP/2 has no upgrades"); }
};

}  // namespace stockade::gateway

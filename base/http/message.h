#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The HTTP that the gateway, the agent loop and the service share: a message's head, and the
// parser and the writer of HTTP/1. Nothing in this folder reads or writes a socket. Each program
// does that itself, because the gateway waits in fibers and the other two block a thread, and
// because the agent loop links OpenSSL statically and the other two use the system's.
namespace stockade::http {

struct Header {
  std::string name;
  std::string value;

  bool is(std::string_view other_name) const;  // Ignores case.
};
using Headers = std::vector<Header>;

// What comes before the body of a request or a response, in any version of HTTP. Every lookup of a
// header ignores the case of its name.
struct Head {
  std::string method;
  std::string authority;  // A request's host, and its port if it names one.
  std::string target;
  int status = 0;
  std::string reason;

  Headers headers;                 // In the order received, with repeats.
  std::optional<uint64_t> length;  // The declared length of the body.
  bool has_body = false;
  bool is_websocket = false;  // The message asks for an upgrade to WebSocket, or grants one.

  size_t count(std::string_view name) const;
  bool has(std::string_view name) const { return count(name) > 0; }
  // Returns the value of the first such header, or "" if there is no such header.
  std::string first(std::string_view name) const;
  // Returns the values of all such headers, joined with ", ".
  std::string operator[](std::string_view name) const;
  bool is_event_stream() const;

  void remove(std::string_view name);
  void set(std::string name, std::string value);  // Replaces every header of that name.
};

}  // namespace stockade::http

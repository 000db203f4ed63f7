#pragma once

#include <string>
#include <string_view>

#include "base/http/message.h"

// Returns the bytes of each part of an HTTP/1.1 message. Names and values are written as they are,
// so the caller must keep line breaks out of them.
namespace stockade::http {

// How the body is delimited when its length is not declared, and what follows the message.
struct Framing {
  bool is_chunked = false;
  bool closes = false;
};

// Host, Content-Length, Transfer-Encoding, Connection and Upgrade are written from the other
// members of `head` and from `framing`, so `head.headers` must not have them.
std::string request_head(const Head& head, Framing framing);
std::string response_head(const Head& head, Framing framing);

// Returns "" for no bytes, because an empty chunk would end the body.
std::string chunk(std::string_view bytes);
std::string last_chunk(const Headers& trailers = {});

// The answer to "Expect: 100-continue".
inline constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

// The usual words for a status, such as "Not Found".
std::string reason_phrase(int status);

}  // namespace stockade::http

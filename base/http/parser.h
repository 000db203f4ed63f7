#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/http/message.h"

namespace stockade::http {

// The bytes are not HTTP/1, or pass a limit. what() is a short phrase, such as "bad method".
class ParseError : public Error {
 public:
  ParseError(std::string problem, bool is_head_too_large)
      : Error(std::move(problem)), is_head_too_large_(is_head_too_large) {}

  bool is_head_too_large() const { return is_head_too_large_; }

 private:
  bool is_head_too_large_;
};

// Parses one HTTP/1 request or response from bytes that arrive in any pieces.
//
// The caller keeps a string of unread bytes, and appends to it what arrives. The parser removes
// from its front what it can use. It leaves an incomplete line, whose length the caller must bound,
// and whatever follows the message.
//
//   for (parser->take_head(unread); !parser->has_head(); parser->take_head(unread))
//     unread += read_more();
class Parser {
 public:
  struct Limits {
    // The most bytes that are searched for the end of the head. Header lines that were taken by an
    // earlier call do not count, so a strict caller checks fields_size() too.
    uint32_t head;
    uint64_t body = UINT64_MAX;
  };

  static std::unique_ptr<Parser> for_request(Limits limits);
  // `is_bodiless` is for a response to HEAD or CONNECT, which has no body whatever it declares.
  static std::unique_ptr<Parser> for_response(Limits limits, bool is_bodiless = false);

  Parser() = default;
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  virtual ~Parser() = default;

  // Both throw a ParseError. take_head() does nothing once has_head() is true. take_body() needs
  // has_head(), and returns the next part of the body, with no chunk framing, or "" if `unread`
  // holds no more of it.
  virtual void take_head(std::string& unread) = 0;
  virtual std::string take_body(std::string& unread) = 0;
  // Tells the parser that the peer has closed. Returns false if that cuts the message short.
  virtual bool take_end() = 0;

  virtual bool has_begun() const = 0;
  virtual bool has_head() const = 0;
  virtual bool is_whole() const = 0;
  // The bytes of header and trailer lines taken so far.
  virtual size_t fields_size() const = 0;

  // Every header is as it was sent, Host and Content-Length included, and `authority` is not set.
  // Until has_head(), it holds only the lines that have been taken.
  virtual const Head& head() const = 0;
  virtual const Headers& trailers() const = 0;

  // These need has_head().
  virtual bool keeps_alive() const = 0;
  virtual bool knows_chunks() const = 0;  // False if the peer speaks HTTP/1.0.
};

}  // namespace stockade::http

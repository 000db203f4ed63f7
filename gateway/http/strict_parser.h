#pragma once

#include <memory>

#include "gateway/http/head_rules.h"

namespace stockade::gateway {

// Reads one HTTP/1 message, as its bytes come. Whatever two programs could frame differently is
// refused.
class Parser {
 public:
  static std::unique_ptr<Parser> of_request();
  static std::unique_ptr<Parser> of_reply(bool is_bodiless);

  Parser() = default;
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  virtual ~Parser() = default;

  // Each takes what it can from the front of `bytes`, and throws a Refusal for what is malformed.
  virtual void take_head(std::string& bytes) = 0;
  virtual std::string take_body(std::string& bytes) = 0;
  // For when the connection has closed. Throws unless that is how this message ends.
  virtual void take_end() = 0;

  virtual bool has_head() const = 0;
  virtual bool is_whole() const = 0;
  virtual bool keeps_alive() const = 0;
  virtual bool knows_chunks() const = 0;
  virtual bool expects_continue() const = 0;
  virtual const Head& head() const = 0;
  virtual const Headers& trailers() const = 0;
};

}  // namespace stockade::gateway

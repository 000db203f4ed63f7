#include "gateway/http/strict_parser.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gateway/http/head_rules.h"

namespace stockade::gateway {

StrictParser::StrictParser(bool is_request, bool is_bodiless)
    : is_request_(is_request),
      parser_(is_request ? http::Parser::for_request({kLargestHead})
                         : http::Parser::for_response({kLargestHead}, is_bodiless)) {}

void StrictParser::take_head(std::string& unread) {
  if (!parser_->has_begun()) unread.erase(0, unread.find_first_not_of("\r\n"));
  // The parser would wait for ever on lines that end without a carriage return.
  if (unread.find("\n\n") < unread.find("\r\n\r\n"))
    throw malformed("a line ends without a carriage return");
  try {
    parser_->take_head(unread);
  } catch (const http::ParseError& error) {
    throw refusal_for(error);
  }
  if (has_too_many_fields() || (!has_head() && unread.size() > kLargestHead))
    throw oversized_head();
  if (!has_head()) return;
  head_ = parser_->head();
  head_size_ = parser_->fields_size();
  check_length();
  if (is_request_) find_authority();
  drop_hop_by_hop(head_);
}

std::string StrictParser::take_body(std::string& unread) {
  std::string bytes;
  try {
    bytes = parser_->take_body(unread);
  } catch (const http::ParseError& error) {
    throw refusal_for(error);
  }
  // A chunk's size line or a trailer that never ends would fill the gateway's memory.
  if (has_too_many_fields() || (!is_whole() && unread.size() > kLargestHead))
    throw oversized_head();
  return bytes;
}

void StrictParser::take_end() {
  if (!parser_->take_end())
    throw Error("the connection closed in the middle of a message", {}, ECONNRESET);
}

bool StrictParser::expects_continue() const {
  return lower_case(parser_->head().first("Expect")) == "100-continue" && knows_chunks();
}

Refusal StrictParser::malformed(std::string_view problem) const {
  if (is_request_)
    return Refusal(format("the request is not plain, well-formed HTTP: {}", problem), "",
                   Refusal::kMalformed);
  return Refusal(format("the reply is not well-formed HTTP: {}", problem), "",
                 Refusal::kBadGateway);
}

Refusal StrictParser::refusal_for(const http::ParseError& error) const {
  return error.is_head_too_large() || has_too_many_fields() ? oversized_head()
                                                            : malformed(error.what());
}

bool StrictParser::has_too_many_fields() const {
  return parser_->fields_size() - head_size_ > kLargestHead;
}

// A server that found the body's end elsewhere would take the rest for an unchecked request.
void StrictParser::check_length() {
  const size_t codings = head_.count("Transfer-Encoding");
  const size_t lengths = head_.count("Content-Length");
  const bool is_chunked = lower_case(head_.first("Transfer-Encoding")) == "chunked";
  head_.length = parse_number<uint64_t>(head_.first("Content-Length"));
  if (codings + lengths > 1 || (codings == 1 && !(is_chunked && knows_chunks())) ||
      (lengths == 1 && !head_.length))
    throw malformed("its length is ambiguous");
}

// A target may be a whole URL, which a server would believe rather than Host.
void StrictParser::find_authority() {
  if (head_.count("Host") > 1 || (!head_.has("Host") && knows_chunks()))
    throw malformed("it needs exactly one Host");
  head_.authority = head_.first("Host");
  std::string& target = head_.target;
  const size_t slashes = target.starts_with('/') ? std::string::npos : target.find("://");
  if (slashes == std::string::npos) return;
  const size_t path = std::min(target.size(), target.find_first_of("/?", slashes + 3));
  const std::string named = target.substr(slashes + 3, path - slashes - 3);
  if (!head_.authority.empty() && lower_case(named) != lower_case(head_.authority))
    throw Refusal(policies::another_host(named));
  head_.authority = named;
  target = (target.substr(path, 1) == "/" ? "" : "/") + target.substr(path);
}

}  // namespace stockade::gateway

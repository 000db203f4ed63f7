#include "runtime/http.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "common/error.h"
#include "common/url.h"

namespace stockade {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr uint64_t kLargestReply = 32 << 20;

// The gateway serves a provider on the loopback, so no name needs resolving.
tcp::endpoint endpoint_of(const Url& url) {
  error_code error;
  const asio::ip::address address =
      asio::ip::make_address(url.host == "localhost" ? "127.0.0.1" : url.host, error);
  if (url.is_secure || error || !address.is_loopback()) {
    throw Error(format("{} is not a plain HTTP address on the loopback", url.text()),
                "use --provider, or write http://localhost:PORT/v1");
  }
  return {address, url.port};
}

}  // namespace

HttpReply post(const HttpPost& request) {
  const Url url = Url::parse(request.url);
  const tcp::endpoint endpoint = endpoint_of(url);

  http::request<http::string_body> message(http::verb::post, url.target, 11);
  message.set(http::field::host, url.authority());
  message.set(http::field::content_type, "application/json");
  if (!request.bearer_token.empty()) {
    message.set(http::field::authorization, "Bearer " + request.bearer_token);
  }
  message.keep_alive(false);
  message.body() = request.json;
  message.prepare_payload();

  asio::io_context context;
  tcp::socket socket(context);
  boost::beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  parser.body_limit(kLargestReply);
  const auto deadline = std::chrono::steady_clock::now() + request.patience;
  const auto await = [&](const auto& begin, const std::string& cure) {
    error_code outcome = asio::error::timed_out;
    begin([&](error_code error, auto...) { outcome = error; });
    context.restart();
    context.run_until(deadline);
    if (outcome) throw Error(format("no reply from {}: {}", request.url, outcome.message()), cure);
  };

  const std::string grant = format("grant the port, with --allow localhost:{}", endpoint.port());
  const std::string start = "see that the model server is running on that port of the host";
  await([&](auto done) { socket.async_connect(endpoint, done); }, grant);
  await([&](auto done) { http::async_write(socket, message, done); }, start);
  await([&](auto done) { http::async_read(socket, buffer, parser, done); }, start);
  return {parser.get().result_int(), std::move(parser.get().body())};
}

}  // namespace stockade

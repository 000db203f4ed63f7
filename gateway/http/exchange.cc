#include "gateway/http/exchange.h"

#include "base/json.h"
#include "base/text.h"
#include "gateway/http/forward_proxy.h"
#include "gateway/models/call.h"

namespace stockade::gateway {
namespace {

// A server that obeys one of these would do what no rule was asked about.
constexpr std::string_view kOverrides =
    "X-HTTP-Method-Override X-HTTP-Method X-Method-Override X-Original-URL X-Rewrite-URL "
    "X-Forwarded-Host";

void relay(Stream& from, std::string early, Stream& to, Scrubber scrubber,
           const std::function<void()>& check_sending) {
  for (std::string bytes = early.empty() ? from.read() : std::move(early); !bytes.empty();
       bytes = from.read()) {
    check_sending();
    to.write(scrubber.pass(std::move(bytes)));
  }
  to.write(scrubber.finish());
  to.finish();
}

class Exchange {
 public:
  Exchange(Gateway& gateway, const Route& route, Upstreams& upstreams, Leg& task)
      : gateway_(gateway),
        endpoint_(route.endpoint),
        door_(route.door),
        via_(route.via),
        upstreams_(upstreams),
        task_(task),
        name_(endpoint_.text()),
        echoes_(gateway.vault.echoes_from(endpoint_)),
        sending_(gateway.begin_sending()) {}

  void run() {
    std::unique_ptr<Refusal> failure;
    try {
      request_ = task_.receive_head();
      authorise();
      prepare();
      forward();
    } catch (const Refusal& refusal) {
      gateway_.link.report(name_, refusal, via_);
      failure = std::make_unique<Refusal>(refusal);
    } catch (const Error& error) {
      if (awaits_upstream_) gateway_.link.report(endpoint_.text(), error, via_);
      failure = std::make_unique<Refusal>(error.what(), error.cure(), Refusal::kBadGateway);
    }
    call_.reset();
    sending_.reset();
    if (failure && !has_replied_) answer(*failure);
  }

 private:
  void authorise() {
    const std::string where = host_and_port(endpoint_.host, std::to_string(endpoint_.port));
    name_ = format("{} {}{}", request_.method, endpoint_.text(),
                   request_.target.substr(0, request_.target.find('?')));
    if (request_.method == "CONNECT" ||
        !(request_.target.starts_with('/') || request_.target == "*"))
      throw Refusal("the gateway is no proxy", "connect to the host itself", Refusal::kMalformed);
    if (request_.authority.empty() || door_)
      request_.authority = door_ ? door_->base_url.authority() : where;
    const policies::Endpoint named = endpoint_named_by(request_.authority);
    if (named.host != endpoint_.host || (named.port != 0 && named.port != endpoint_.port))
      throw Refusal(policies::another_host(request_.authority));
    // Clients differ on whether a base URL includes the version.
    if (door_)
      request_.target.replace(0, request_.target.starts_with("/v1/") ? 3 : 0, door_->api_path());

    gateway_.asker.authorise(
        gateway_.access.for_request(endpoint_, request_.method, request_.target),
        format("{} {}{}", request_.method, endpoint_.text(), request_.target));
    gateway_.asker.authorise_sending(endpoint_);
  }

  void prepare() {
    if (gateway_.access.has_rules(endpoint_)) {
      for (const std::string_view name : split(kOverrides, ' ')) request_.remove(name);
    }
    provider_ = door_ ? door_ : provider_at(gateway_.wiring, endpoint_, request_.target);
    if (provider_) {
      call_ = std::make_unique<ModelCall>(gateway_, *provider_, request_, task_);
      if (gateway_.vault.attach(request_, *provider_)) secrets_used_ = {provider_->secret_name()};
    } else {
      secrets_used_ = gateway_.vault.attach(request_, endpoint_, upstreams_.is_secure());
    }
    if (provider_ || !echoes_.empty()) {  // What is compressed can be neither scrubbed nor metered.
      request_.set("Accept-Encoding", "identity");
      request_.remove("Sec-WebSocket-Extensions");
    }
    number_ = gateway_.link.next_number();
    gateway_.link.record("request", {{"request", number_},
                                     {"host", endpoint_.host},
                                     {"port", endpoint_.port},
                                     {"method", request_.method},
                                     {"path", request_.target},
                                     {"secrets", Value::list(secrets_used_)},
                                     {"via", via_}});
  }

  // A server may close a kept connection just as a request sets out on it.
  void forward() {
    for (bool may_retry = !request_.has_body && is_among(request_.method, "GET HEAD");;
         may_retry = false) {
      awaits_upstream_ = true;
      const std::unique_ptr<Upstreams::Loan> loan = upstreams_.borrow(request_.is_websocket);
      try {
        return forward_on(*loan);
      } catch (const Error& error) {
        const bool was_dropped = error.code() == ECONNRESET || error.code() == EPIPE;
        if (!may_retry || !was_dropped || !loan->is_reused() || has_replied_) throw;
      }
    }
  }

  void forward_on(Upstreams::Loan& loan) {
    Leg& upstream = loan.leg();
    const Url* proxy = loan.is_forwarded() ? &gateway_.dialer.proxy() : nullptr;
    const Head request = proxy ? request_for_proxy(request_, endpoint_, *proxy) : request_;
    if (call_) call_->note_sent();
    upstream.send_head(request);
    const Fiber upload([&] {
      if (request_.has_body) send_body(upstream);
      sending_.reset();
    });
    Head reply = upstream.receive_head();
    if (proxy) refuse_proxy_error_page(reply);
    if (proxy && !proxy->user_info.empty() && reply.status >= 400 && reply.has_body)
      error_body_ = receive_error_body(upstream, *proxy);
    awaits_upstream_ = false;
    gateway_.link.note(
        "reply",
        {{"request", number_}, {"connection", loan.connection_number()}, {"status", reply.status}});
    if (reply.status == 101 && !(reply.is_websocket && request_.is_websocket))
      throw Refusal("the server switched to a protocol that was not asked for", "",
                    Refusal::kBadGateway);
    const std::string* coding = reply.find("Content-Encoding");
    if (!secrets_used_.empty() && reply.has_body && coding && lower_case(*coding) != "identity")
      throw Refusal("the server compressed its reply unasked, so an echo of the secret could pass",
                    "fetch it without the credential", Refusal::kBadGateway);
    reply.is_websocket = reply.status == 101;
    if (call_) call_->take_head(reply);
    reply.reason = Scrubber(echoes_).whole(reply.reason);
    reply.headers = scrubbed(std::move(reply.headers));
    reply.remove("Alt-Svc");  // It offers UDP, which goes nowhere.
    has_replied_ = true;
    if (call_ && !reply.has_body) call_->take_end();
    task_.send_head(reply);
    if (reply.is_websocket) relay_frames(upstream);
    if (reply.has_body) receive_body(upstream);
  }

  // A server that has heard enough may stop reading, and its reply is still wanted.
  void send_body(Leg& upstream) {
    for (bool is_last = false; !is_last;) {
      const std::string bytes = read_request_body();
      is_last = bytes.empty();
      if (!is_last) gateway_.asker.authorise_sending(endpoint_);
      try {
        is_last ? upstream.send_end({}) : upstream.send_body(bytes);
      } catch (const Error&) {
        return;
      }
    }
  }

  std::string read_request_body() {
    try {
      return call_ ? call_->next_piece() : task_.receive_body();
    } catch (const Error&) {
      awaits_upstream_ = false;
      throw;
    }
  }

  void receive_body(Leg& upstream) {
    Scrubber scrubber(echoes_);
    const auto next = [&] {
      return error_body_ ? std::exchange(*error_body_, {}) : upstream.receive_body();
    };
    for (std::string bytes; !(bytes = next()).empty();)
      task_.send_body(scrubber.pass(call_ ? call_->take_body(std::move(bytes)) : std::move(bytes)));
    if (call_) task_.send_body(scrubber.pass(call_->take_end()));
    task_.send_body(scrubber.finish());
    task_.send_end(scrubbed(upstream.trailers()));
  }

  void relay_frames(Leg& upstream) {
    constexpr size_t kMostUnheld = 3;
    const std::pair<Stream*, std::string> task = task_.take_over();
    const std::pair<Stream*, std::string> server = upstream.take_over();
    const Fiber outward([&] {
      relay(*task.first, task.second, *server.first, Scrubber(),
            [&] { gateway_.asker.authorise_sending(endpoint_); });
    });
    relay(*server.first, server.second, *task.first, Scrubber(echoes_, kMostUnheld), [] {});
  }

  Headers scrubbed(Headers headers) const {
    const Scrubber scrubber(echoes_);
    for (Header& header : headers)
      header = {scrubber.whole(header.name), scrubber.whole(header.value)};
    return headers;
  }

  // Both providers' clients show the message of an error of this shape.
  void answer(const Refusal& failure) {
    const std::string text = gateway_.link.scrubbed(
        format("stockade: {}: {}{}", name_, failure.what(),
               failure.cure().empty() ? "" : format(" (cure: {})", failure.cure())));
    const Value error = Object{{"type", "error"},
                               {"error", Object{{"type", "permission_error"}, {"message", text}}}};
    const std::string body = provider_ ? to_json(error) : as_utf8(text) + "\n";
    Head reply;
    reply.status = failure.status();
    reply.reason = "Stockade";
    reply.set("Content-Type", provider_ ? "application/json" : "text/plain; charset=utf-8");
    reply.length = body.size();
    reply.has_body = request_.method != "HEAD";
    try {
      task_.send_head(reply);
      if (reply.has_body) task_.send_body(body);
      if (reply.has_body) task_.send_end({});
    } catch (const Error&) {
      return;  // The client has gone.
    }
  }

  Gateway& gateway_;
  const policies::Endpoint& endpoint_;
  const policies::Provider* door_;
  const std::string& via_;
  Upstreams& upstreams_;
  Leg& task_;
  std::string name_;
  std::vector<std::string> echoes_;
  Gateway::Sending sending_;

  Head request_;
  const policies::Provider* provider_ = nullptr;
  std::unique_ptr<ModelCall> call_;
  std::vector<std::string> secrets_used_;
  std::optional<std::string> error_body_;  // If it had to be read ahead.
  int64_t number_ = 0;
  bool awaits_upstream_ = false;
  bool has_replied_ = false;
};

}  // namespace

void run_exchange(Gateway& gateway, const Route& route, Upstreams& upstreams, Leg& task) {
  Exchange(gateway, route, upstreams, task).run();
}

}  // namespace stockade::gateway

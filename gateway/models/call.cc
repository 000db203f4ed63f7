#include "gateway/models/call.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

constexpr uint64_t kLargestRequest = 32 << 20;

}  // namespace

const policies::Provider* provider_at(const policies::NetworkConfig& network_config,
                                      const policies::Endpoint& endpoint,
                                      const std::string& target) {
  const policies::Provider* best = nullptr;
  const auto fit = [&](const policies::Provider& p) {
    return target.starts_with(p.api_path() + "/") ? p.api_path().size() + 1 : 0;
  };
  const auto is_its_api = [&](const policies::Provider& p) {
    return (p.api == policies::Api::kAnthropic) == (target.find("/messages") != std::string::npos);
  };
  for (const policies::Provider& provider : network_config.providers) {
    if (provider.endpoint() != endpoint) continue;
    if (!best ||
        std::pair(fit(provider), is_its_api(provider)) > std::pair(fit(*best), is_its_api(*best)))
      best = &provider;
  }
  return best;
}

ModelCall::ModelCall(Gateway& gateway, const policies::Provider& provider, http::Head& head,
                     Transaction& task)
    : gateway_(gateway),
      provider_(provider),
      operation_(operation_of(provider, head.method, head.target)) {
  if (head.is_websocket)
    throw Refusal("a WebSocket to a provider cannot be metered", "have the client use HTTP", 426);
  if (provider.screen) {
    Value texts = Value::Array{percent_decoded(head.target)};
    for (const http::Header& header : head.headers) {
      if (!is_among(lower_case(header.name), "authorization x-api-key api-key"))
        texts.push(header.value);
    }
    gateway.scanner.check(texts);
  }
  if (head.method == "GET" && !head.has_body) return;

  read_body(head, task);
  ModelRequest request(operation_, std::move(body_));
  if (provider.screen) gateway.scanner.check(request.document());
  if (operation_ != policies::Operation::kFree) admit(request);
  body_ = request.take_text();
  head.length = body_.size();
}

// A client may hang up on a reply's last byte, before take_end(). Its usage must still be read.
ModelCall::~ModelCall() {
  if (reserved_ && reply_) reply_->take_end();
  settle();
}

void ModelCall::read_body(const http::Head& head, Transaction& task) {
  const auto too_large = [] {
    return Refusal("the request is larger than 32MiB", "send less at once", Refusal::kTooLarge);
  };
  if (head.length > kLargestRequest) throw too_large();
  buffer_.emplace(gateway_.meter, head.length.value_or(kLargestRequest));
  for (std::string bytes; !(bytes = task.receive_body()).empty();) {
    if (body_.append(bytes).size() > kLargestRequest) throw too_large();
  }
  buffer_->shrink_to(body_.size());
}

Spend ModelCall::spend_of(const policies::Tokens& tokens) const {
  return {tokens.total(), price_ ? price_->of(tokens, provider_.api) : 0};
}

void ModelCall::admit(ModelRequest& request) {
  Meter& meter = gateway_.meter;
  const bool is_cost_limited = gateway_.policy.limits.cost.has_value();
  model_ = request.model();
  price_ = provider_.price_of(model_);
  if (is_cost_limited && !price_) {
    throw Refusal(format("the model \"{}\" has no price, and there is a limit on cost",
                         model_.substr(0, 100)),
                  format("add it to [providers.{}.models] in config.toml", provider_.name));
  }
  if (meter.has_ceiling()) request.refuse_unbounded(is_cost_limited);

  const uint64_t choices = meter.has_ceiling() ? request.choices() : 1;
  const auto worst_case = [&, input = request.costliest_input()](uint64_t output) {
    policies::Tokens tokens = input;
    tokens.output = output * choices;
    return spend_of(tokens);
  };
  const uint64_t wanted =
      request.output_cap().value_or(price_.value_or(policies::Price()).max_output);
  const Meter::Allowance allowance =
      meter.reserve({worst_case, std::min(wanted, request.least_output()), wanted});
  if (allowance.exhausted) gateway_.supervisor.exhaust(allowance.exhausted);

  number_ = gateway_.supervisor.next_number();
  try {
    if (meter.has_ceiling()) request.cap_output(allowance.output, provider_);
    hides_usage_ = request.ask_for_usage();
    gateway_.supervisor.record("model_call", {{"call", number_},
                                              {"provider", provider_.name},
                                              {"model", model_},
                                              {"max_output", request.output_cap()},
                                              {"reserved_tokens", allowance.reserved.tokens},
                                              {"reserved_cost", allowance.reserved.cost}});
    // Recording this call may have made the supervisor stop the task.
    gateway_.supervisor.yield_to_commands();
  } catch (const Error&) {
    meter.settle(allowance.reserved, {});
    throw;
  }
  reserved_ = allowance.reserved;
}

std::string ModelCall::next_piece() {
  constexpr size_t kPiece = 64 << 10;
  std::string piece = body_.substr(body_sent_, kPiece);
  body_sent_ += piece.size();
  if (piece.empty()) {
    std::string().swap(body_);
    body_sent_ = 0;
    buffer_.reset();
  }
  return piece;
}

void ModelCall::take_head(http::Head& reply) {
  status_ = reply.status;
  if (!reserved_) return;
  const bool is_stream = reply.is_event_stream();
  reply_.emplace(operation_, is_stream, hides_usage_);
  if (is_stream && hides_usage_ && reply.has_body) reply.length.reset();
}

std::string ModelCall::take_body(std::string bytes) {
  return reply_ ? reply_->take(std::move(bytes)) : bytes;
}

std::string ModelCall::take_end() {
  std::string rest = reply_ ? reply_->take_end() : "";
  if (const char* limit = settle()) gateway_.supervisor.exhaust(limit);
  return rest;
}

// Charges the call once, and returns the name of a limit that is now passed, or null. A provider
// bills nothing for a request that it refused.
const char* ModelCall::settle() {
  if (!reserved_) return nullptr;
  const std::optional<policies::Tokens> usage = reply_ ? reply_->usage() : std::nullopt;
  const bool is_estimate = !usage && was_sent_ && status_ < 300;
  const policies::Tokens tokens = usage.value_or(policies::Tokens());
  const Spend used = is_estimate ? *reserved_ : spend_of(tokens);
  gateway_.supervisor.note(
      "model_reply",
      {{"call", number_},
       {"status", status_},
       {"revision", reply_ && !reply_->revision().empty() ? reply_->revision() : Value()},
       {"input", tokens.input},
       {"cached_input", tokens.cached_input},
       {"cache_write", tokens.cache_write + tokens.long_cache_write},
       {"output", tokens.output},
       {"tokens", used.tokens},
       {"cost", used.cost},
       {"priced", price_.has_value()},
       {"charged_in_full", is_estimate}});
  return gateway_.meter.settle(*std::exchange(reserved_, std::nullopt), used);
}

}  // namespace stockade::gateway

// The parsers of what comes over a socket.

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>

#include "base/http/events.h"
#include "base/json.h"
#include "base/os/channel.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/text.h"
#include "gateway/dns/message.h"
#include "gateway/host_sniffing.h"
#include "gateway/http/git_push.h"
#include "gateway/http/head_rules.h"
#include "gateway/http/http2.h"
#include "gateway/http/strict_parser.h"
#include "gateway/models/reply.h"
#include "gateway/models/worst_case.h"
#include "gateway/secrets/scrubber.h"
#include "gateway/secrets/secret_scanner.h"
#include "launcher/vetting.h"
#include "protocol/broker.h"
#include "protocol/control.h"
#include "protocol/launch_spec.h"
#include "protocol/launcher.h"
#include "runtime/models/adapter.h"
#include "service/front/api.h"
#include "service/front/assets.h"
#include "service/front/connection.h"
#include "store/files/baseline.h"
#include "store/files/task_writes.h"
#include "store/result.h"
#include "tests/fuzz/targets.h"

namespace stockade::test {
namespace {

// The first byte says where to cut, since a parser must not care.
std::deque<std::string> pieces_of(std::string_view bytes) {
  std::deque<std::string> pieces;
  for (size_t at = 1; at < bytes.size(); at += pieces.back().size())
    pieces.emplace_back(bytes.substr(at, 1 + static_cast<unsigned char>(bytes[0])));
  return pieces;
}

// A RunRequest travels as nested lists, whose shape changes too often for a seed to follow. So the
// input names one part of this valid request, and gives a value to put there.
Value full_request() {
  const protocol::LaunchSpec spec{.files = {.read = {{"a", "b"}}, .create = {{"/a", "b"}}},
                                  .egress = {.loopback_listeners = {{kLoopback4, 1}}},
                                  .egress_of_checks = {{"a.test", {}}}};
  const protocol::RunRequest request{
      .spec = spec, .command = {"a"}, .image = Image(), .allowed_paths = policies::AllowedPaths()};
  return to_plain(request);
}

Value with_part(const Value& whole, std::span<const Value> way, const Value& part) {
  if (way.empty() || !whole.is<Value::Array>() || whole.items().empty()) return part;
  Value::Array items = whole.items();
  Value& item = items[way[0].as<size_t>() % items.size()];
  item = with_part(item, way.subspan(1), part);
  return items;
}

Channel channel_with(std::string_view bytes) {
  auto [ours, theirs] = make_socket_pair();
  const std::array<uint32_t, 2> header = {Channel::kVersion, static_cast<uint32_t>(bytes.size())};
  if (bytes.starts_with('{'))
    write_all(theirs.get(), {reinterpret_cast<const char*>(header.data()), sizeof header});
  write_all(theirs.get(), bytes.substr(0, 60'000));
  return Channel(std::move(ours));
}

template <typename... Requests>
void decode_among(Message& message) {
  const auto offer = [&]<typename Request>() {
    if (protocol::is<Request>(message)) protocol::decode<Request>(message);
    return protocol::is<Request>(message);
  };
  if (!(offer.template operator()<Requests>() || ...)) throw Error("it is no request");
}

// All that a monitor is sent, with each file that it or a supervisor parses for such a caller.
void monitor(std::string_view bytes) {
  using namespace protocol::broker;
  Message message = channel_with(bytes).receive().value_or(Message());
  for (int count = 0; count < 2; ++count) message.fds.push_back(sealed_file("none", ""));
  if (message.type == "writes") return void(store::task_writes_from(to_json(message.body["file"])));
  if (message.type == "baseline")
    return void(store::Baseline(to_json(message.body["file"]), FileAccess::direct()));
  if (!protocol::is<Start>(message)) {
    return decode_among<protocol::launcher::Hello, protocol::launcher::Reach, TaskId, Accept, Open,
                        ReadXattr, Replace, Remove, ImageFolder, OpenSetting, WriteInTask, Sweep,
                        Fetch, Put, RecordMerge, RemoveTask, MakeCheckpoint, CollectGarbage,
                        CopyFromLiveTask, CopyToLiveTask>(message);
  }
  message.body =
      Object{{"0", with_part(full_request(), message.body["at"].items(), message.body["part"])}};
  const protocol::RunRequest run =
      launcher::vetted(protocol::decode<Start>(message).request, {{.uid = 7}, "/store"}, "");
  need(run.caller.uid == 7 && run.home.state == "/store" && run.admitted);
  for (const std::string& name : {run.name, run.id, run.origin_id}) need(name == base_name(name));
}

void control(std::string_view bytes) {
  Channel channel = channel_with(bytes);
  while (std::optional<Message> message = channel.receive()) {
    if (protocol::is<protocol::request::Run>(message)) {
      const Value whole =
          with_part(full_request(), message->body["at"].items(), message->body["part"]);
      message->body = Object{{"request", whole}};
    }
    protocol::dispatch(
        *message, [](const protocol::request::Run&) {}, [](const protocol::ExecRequest&) {},
        [](const protocol::reply::Ended& ended) { store::Result::from(ended.result).to_value(); });
  }
}

void dns(std::string_view bytes) {
  const gateway::dns::Answer answer = gateway::dns::Answer::from_outside(bytes);
  const std::optional<gateway::dns::Query> query = gateway::dns::Query::parse(bytes);
  if (!query) throw Error("it is no question");
  policies::normal_host(query->name());
  query->reversed_address();
  need(query->reply(answer).substr(0, 2) == bytes.substr(0, 2));
}

void hello(std::string_view bytes) {
  static gateway::Tls tls("");
  if (gateway::SniffedHost::in(bytes, tls).host.empty()) throw Error("it names no host");
}

void http1(std::string_view bytes) {
  gateway::StrictParser parser = bytes.find("HTTP/") == 1 ? gateway::StrictParser::for_reply(false)
                                                          : gateway::StrictParser::for_request();
  std::string waiting;
  for (const std::string& piece : pieces_of(bytes)) {
    waiting += piece;
    if (!parser.has_head()) parser.take_head(waiting);
    while (parser.has_head() && !parser.is_whole() && !parser.take_body(waiting).empty()) {
    }
  }
  if (!parser.is_whole()) parser.take_end();
  for (const http::Header& header : parser.head().headers)
    need((header.name + header.value).find_first_of("\r\n") == std::string::npos);
  gateway::endpoint_named_by(parser.head().authority);
}

void push(std::string_view bytes) {
  std::deque<std::string> pieces = pieces_of(bytes);
  http::Head head{.has_body = true};
  head.headers.push_back({"Content-Type", "application/x-git-receive-pack-request"});
  const gateway::GitPush read = gateway::GitPush::read(head, [&] {
    if (pieces.empty()) return std::string();
    std::string piece = std::move(pieces.front());
    pieces.pop_front();
    return piece;
  });
  need(bytes.substr(1).starts_with(read.bytes));
  need(read.summary().find('\n') == std::string::npos);
  need(read.rejection("no").ends_with("0000"));
}

void provider(std::string_view bytes) {
  for (const policies::Operation operation :
       {policies::Operation::kChat, policies::Operation::kResponses,
        policies::Operation::kMessages}) {
    for (const bool is_stream : {true, false}) {
      gateway::ModelReply reply(operation, is_stream, false);
      std::string passed;
      for (const std::string& piece : pieces_of(bytes)) passed += reply.take(piece);
      need(passed + reply.take_end() == bytes.substr(!bytes.empty()));
    }
  }
  if (bytes.empty()) return;
  gateway::ModelRequest request(static_cast<policies::Operation>(bytes[0] & 3),
                                std::string(bytes.substr(1)));
  gateway::CallHistory().bound_of(gateway::InputSize::of(
      request.document(), request.size(), static_cast<policies::Api>((bytes[0] >> 2) & 1)));
  gateway::SecretScanner({"secret"}, "mark").masked(request.document(), [](std::string_view) {});
  request.choices();
  request.output_cap();
  request.ask_for_usage();
  request.cap_output(request.least_output(), *policies::Provider::built_in("openai"));
  gateway::ProviderWork::of(request.document(), request.operation());
  request.for_count();
  request.take_text();
}

// A peer that sends its pieces, hangs up, and ignores what it is sent.
class ScriptedPeer : public gateway::Stream {
 public:
  explicit ScriptedPeer(std::string_view bytes) : pieces_(pieces_of(bytes)) {}
  void finish() override {}

 private:
  std::optional<size_t> read_into(std::span<char> room) override {
    if (pieces_.empty()) return 0;
    const size_t size = pieces_.front().copy(room.data(), room.size());
    pieces_.pop_front();
    return size;
  }
  size_t write_some(std::string_view bytes) override { return bytes.size(); }

  std::deque<std::string> pieces_;
};

// Whatever arrives may be written out again as HTTP/1.1, where a line break would begin a header.
void receive_whole(gateway::Transaction& transaction) {
  const http::Head head = transaction.receive_head();
  std::string text = head.method + head.authority + head.target;
  while (!transaction.receive_body().empty()) {
  }
  for (const http::Headers& headers : {head.headers, transaction.trailers()}) {
    for (const http::Header& header : headers) text += header.name + header.value;
  }
  need(text.find_first_of("\r\n") == std::string::npos);
}

// As the server, if the bytes begin as a client's do.
void http2(std::string_view bytes) {
  static EventLoop loop;
  bool was_whole = false;
  const auto exchange = [&](gateway::Transaction& transaction, bool is_server) {
    try {
      if (is_server) receive_whole(transaction);
      transaction.send_head({.method = "POST",
                             .authority = "a.test",
                             .target = "/",
                             .status = is_server ? 200 : 0,
                             .has_body = true});
      transaction.send_body("body");
      transaction.send_end({});
      if (!is_server) receive_whole(transaction);
      was_whole = true;
    } catch (const Error&) {
      was_whole = false;
    }
  };
  const gateway::Fiber fiber(loop, [&] {
    ScriptedPeer peer(bytes);
    if (bytes.find("PRI") == 1) {
      gateway::Http2Session(
          peer, {[&](gateway::Transaction& transaction) { exchange(transaction, true); },
                 [](const gateway::Refusal&) {}})
          .run();
    } else {
      gateway::Http2Session session(peer);
      const std::unique_ptr<gateway::Transaction> transaction = session.open(true);
      const gateway::Fiber frames([&] { session.run(); });
      exchange(*transaction, false);
    }
    loop.stop();
  });
  loop.run();
  if (!was_whole) throw Error("the exchange broke off");
}

// Two secrets and a text, set apart by form feeds. However it is cut, the same is hidden.
void scrubber(std::string_view bytes) {
  const std::vector<std::string_view> texts = split(bytes, '\f');
  if (texts.size() != 3) throw Error("it needs three parts");
  const std::string secret(texts[0].substr(0, 64));
  gateway::Scrubber scrubber({secret, std::string(texts[1].substr(0, 64))});
  std::string passed;
  for (const std::string& piece : pieces_of(texts[2])) passed += scrubber.pass(piece);
  passed += scrubber.finish();
  need(passed == scrubber.whole(std::string(texts[2].substr(1))));
  need(secret.find('*') != std::string::npos || passed.find(secret) == std::string::npos);
}

// The agent loop's reading of a model: a stream, or else one document.
void adapter(std::string_view bytes) {
  const Value agent = Object{};
  for (const auto make : {runtime::Adapter::for_chat, runtime::Adapter::for_responses,
                          runtime::Adapter::for_anthropic}) {
    const std::unique_ptr<runtime::Adapter> made = make(agent);
    runtime::Reply reply;
    http::EventSplitter events;
    for (const std::string& piece : pieces_of(bytes))
      events.add_for_data(piece, [&](const std::string& data) {
        made->take_event(parse_json(data, "an event"), reply);
      });
    if (bytes.starts_with('{')) made->take_document(parse_json(bytes, "the reply"), reply);
  }
}

// A request to the service, as far as an operation's arguments.
void front(std::string_view bytes) {
  static const service::Api api(service::kOpenApiDocument);
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "make a connection");
  const Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  write_all(theirs.get(), bytes);
  shutdown(theirs.get(), SHUT_WR);
  service::Connection connection(ours.get(), nullptr);
  const std::optional<http::Head> head = connection.read_head();
  if (!head) throw Error("nothing was asked");
  const std::string body = connection.read_body(4096);
  for (const service::Api::Route* route : api.routes_for(service::path_of(*head))) {
    if (route->method != head->method) continue;
    api.parameters_of(*route, *head);
    api.body_of(*route, body);
  }
  connection.respond(200, {}, body);
}

}  // namespace

Targets stream_targets() {
  return {{"control", control}, {"dns", dns},           {"hello", hello},
          {"http", http1},      {"http2", http2},       {"provider", provider},
          {"adapter", adapter}, {"scrubber", scrubber}, {"front", front},
          {"monitor", monitor}, {"push", push}};
}

}  // namespace stockade::test

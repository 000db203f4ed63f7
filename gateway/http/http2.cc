#include "gateway/http/http2.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/text.h"

namespace stockade::gateway {
namespace {

constexpr uint32_t kStreamsPerConnection = 100;
constexpr size_t kStreamsPerTask = 512;
constexpr uint32_t kTaskWindow = 128 << 10;
constexpr uint32_t kUpstreamWindow = 512 << 10;  // Further away, so more must be in flight.

size_t streams_served = 0;

void must(ssize_t result) {
  if (result < 0)
    throw Error(format("HTTP/2: {}", nghttp2_strerror(static_cast<int>(result))), {}, EPROTO);
}

// They point into `headers`, which nghttp2 copies and puts in lower case.
std::vector<nghttp2_nv> pairs_of(Headers& headers) {
  std::vector<nghttp2_nv> pairs;
  for (auto& [name, value] : headers)
    pairs.push_back({unsigned_data(name), unsigned_data(value), name.size(), value.size()});
  return pairs;
}

Head head_of(const Headers& fields, bool ends_stream) {
  Head head{.has_body = !ends_stream};
  std::string cookies;
  for (const auto& [name, value] : fields) {
    if (name == ":method") {
      head.method = value;
    } else if (name == ":path") {
      head.target = value;
    } else if (name == ":status") {
      head.status = parse_number<int>(value).value_or(0);
    } else if (name == ":authority" || name == "host") {  // Two that differ make no host's name.
      head.authority = head.authority.empty() || head.authority == value
                           ? value
                           : format("{}, {}", head.authority, value);
    } else if (name == "content-length") {
      head.length = parse_number<uint64_t>(value);
    } else if (name == "cookie") {
      cookies += (cookies.empty() ? "" : "; ") + value;
    } else if (!name.starts_with(':')) {
      head.headers.push_back({name, value});
    }
  }
  if (!cookies.empty()) head.set("cookie", cookies);
  // HTTP/1 would take a reply with no length to go on.
  if (ends_stream && !head.length && head.status >= 200 && head.status != 204 && head.status != 304)
    head.length = 0;
  head.drop_hop_by_hop();
  return head;
}

}  // namespace

class Http2Session::StreamLeg : public Leg {
 public:
  // A client's has no id until it sends.
  StreamLeg(Http2Session& owner, int32_t id, bool is_secure)
      : owner_(owner), id_(id), is_secure_(is_secure) {
    if (id > 0) owner_.legs_[id] = this;
  }

  ~StreamLeg() override {
    owner_.legs_.erase(id_);
    if (id_ > 0 && !is_closed) {
      const bool has_answered = has_sent_all && owner_.service_.serve;
      nghttp2_submit_rst_stream(owner_.session_, 0, id_,
                                has_answered ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
    }
    owner_.work_.notify();
  }

  Head receive_head() override {
    await([&] { return head.has_value(); });
    if (is_oversized) throw oversized_head();
    return *head;
  }

  std::string receive_body() override {
    await([&] { return !inbound.empty() || has_received_all; });
    nghttp2_session_consume_stream(owner_.session_, id_, inbound.size());
    owner_.work_.notify();
    return std::exchange(inbound, {});
  }

  Headers trailers() override { return fields; }

  void send_head(const Head& sent) override {
    Headers all = {{":status", std::to_string(sent.status)}};
    if (id_ == 0) {
      all = {{":method", sent.method},
             {":scheme", is_secure_ ? "https" : "http"},
             {":authority", sent.authority},
             {":path", sent.target}};
    }
    all.insert(all.end(), sent.headers.begin(), sent.headers.end());
    if (sent.length) all.push_back({"content-length", std::to_string(*sent.length)});
    const std::vector<nghttp2_nv> pairs = pairs_of(all);
    const nghttp2_data_provider provider{{}, provide};
    const nghttp2_data_provider* body = sent.has_body ? &provider : nullptr;
    if (id_ == 0) {
      must(id_ = nghttp2_submit_request(owner_.session_, nullptr, pairs.data(), pairs.size(), body,
                                        nullptr));
      owner_.legs_[id_] = this;
    } else {
      must(nghttp2_submit_response(owner_.session_, id_, pairs.data(), pairs.size(), body));
    }
    owner_.work_.notify();
    if (!body) await([&] { return has_sent_all; });
  }

  void send_body(std::string_view bytes) override {
    outbound_ = bytes;
    taken_ = 0;
    flush([&] { return taken_ == outbound_.size(); });
  }

  void send_end(const Headers& trailers) override {
    last_fields_ = trailers;
    flush([&] { return has_sent_all; });
  }

  // Set by the session's callbacks.
  std::optional<Head> head;
  Headers fields;
  size_t fields_size = 0;
  std::string inbound;
  bool is_oversized = false;
  bool has_received_all = false;
  bool has_sent_all = false;
  bool is_closed = false;
  Signal changed;

 private:
  void await(const std::function<bool()>& is_ready) {
    for (; !is_ready(); changed.wait()) {
      if (is_closed || owner_.is_over_) throw Error("the HTTP/2 stream was reset", {}, ECONNRESET);
    }
  }

  void flush(const std::function<bool()>& is_ready) {
    nghttp2_session_resume_data(owner_.session_, id_);
    owner_.work_.notify();
    await(is_ready);
  }

  static ssize_t provide(nghttp2_session* session, int32_t id, uint8_t* room, size_t size,
                         uint32_t* flags, nghttp2_data_source*, void* owner) {
    const auto& legs = static_cast<Http2Session*>(owner)->legs_;
    if (!legs.contains(id)) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    StreamLeg& leg = *legs.at(id);
    size = leg.outbound_.copy(reinterpret_cast<char*>(room), size, leg.taken_);
    leg.taken_ += size;
    if (leg.taken_ < leg.outbound_.size()) return static_cast<ssize_t>(size);
    leg.changed.notify();
    if (!leg.last_fields_)
      return size > 0 ? static_cast<ssize_t>(size) : ssize_t{NGHTTP2_ERR_DEFERRED};
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    const std::vector<nghttp2_nv> pairs = pairs_of(*leg.last_fields_);
    if (!pairs.empty() && nghttp2_submit_trailer(session, id, pairs.data(), pairs.size()) == 0)
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return static_cast<ssize_t>(size);
  }

  Http2Session& owner_;
  int32_t id_;
  bool is_secure_;
  std::string outbound_;
  size_t taken_ = 0;
  std::optional<Headers> last_fields_;
};

struct Http2Session::Served {
  Served(Http2Session& owner, int32_t id) : leg(owner, id, false) { ++streams_served; }
  ~Served() { --streams_served; }

  StreamLeg leg;
  std::unique_ptr<Fiber> fiber;
};

// nghttp2 calls these while it reads and writes. None of them waits.
struct Http2Session::Callbacks {
  static StreamLeg* find(void* owner, int32_t id) {
    const auto& legs = static_cast<Http2Session*>(owner)->legs_;
    return legs.contains(id) ? legs.at(id) : nullptr;
  }

  static bool ends_stream(const nghttp2_frame* frame) {
    return frame->hd.type <= NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  }

  static int begin_headers(nghttp2_session* session, const nghttp2_frame* frame, void* data) {
    Http2Session& owner = *static_cast<Http2Session*>(data);
    const int32_t id = frame->hd.stream_id;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    if (streams_served < kStreamsPerTask) {
      owner.served_[id] = std::make_unique<Served>(owner, id);
      return 0;
    }
    owner.service_.on_malformed(
        Refusal(format("the task has {} HTTP/2 requests open", kStreamsPerTask),
                "have it make fewer at once"));
    return nghttp2_submit_rst_stream(session, 0, id, NGHTTP2_REFUSED_STREAM);
  }

  static int header(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                    size_t name_size, const uint8_t* value, size_t value_size, uint8_t,
                    void* owner) {
    StreamLeg* leg = find(owner, frame->hd.stream_id);
    if (!leg) return 0;
    leg->fields_size += name_size + value_size + 4;
    leg->is_oversized = leg->fields_size > kLargestHead;
    if (!leg->is_oversized)
      leg->fields.push_back({{name, name + name_size}, {value, value + value_size}});
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* owner) {
    StreamLeg* leg = find(owner, frame->hd.stream_id);
    if (!leg) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && !leg->head) {
      Head head = head_of(std::exchange(leg->fields, {}), ends_stream(frame));
      if (head.status / 100 != 1) leg->head = std::move(head);
    }
    if (ends_stream(frame)) leg->has_received_all = true;
    leg->changed.notify();
    return 0;
  }

  static int data_received(nghttp2_session* session, uint8_t, int32_t id, const uint8_t* bytes,
                           size_t size, void* owner) {
    if (StreamLeg* leg = find(owner, id)) {
      leg->inbound.append(bytes, bytes + size);
      leg->changed.notify();
    }
    return nghttp2_session_consume_connection(session, size);
  }

  static int frame_sent(nghttp2_session*, const nghttp2_frame* frame, void* owner) {
    if (StreamLeg* leg = ends_stream(frame) ? find(owner, frame->hd.stream_id) : nullptr) {
      leg->has_sent_all = true;
      leg->changed.notify();
    }
    return 0;
  }

  static int stream_closed(nghttp2_session*, int32_t id, uint32_t, void* owner) {
    if (StreamLeg* leg = find(owner, id)) {
      leg->is_closed = true;
      leg->changed.notify();
    }
    return 0;
  }

  static int frame_invalid(nghttp2_session*, const nghttp2_frame*, int error, void* owner) {
    const Service& service = static_cast<Http2Session*>(owner)->service_;
    if (service.on_malformed)
      service.on_malformed(
          Refusal(format("the request is not well-formed HTTP/2: {}", nghttp2_strerror(error))));
    return 0;
  }
};

Http2Session::Http2Session(Stream& stream, Service service)
    : stream_(stream), service_(std::move(service)) {
  nghttp2_session_callbacks* callbacks = nullptr;
  must(nghttp2_session_callbacks_new(&callbacks));
  const std::unique_ptr<nghttp2_session_callbacks, void (*)(nghttp2_session_callbacks*)>
      own_callbacks(callbacks, nghttp2_session_callbacks_del);
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::frame_received);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::data_received);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::frame_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::stream_closed);
  nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, Callbacks::frame_invalid);
  nghttp2_option* options = nullptr;
  must(nghttp2_option_new(&options));
  const std::unique_ptr<nghttp2_option, void (*)(nghttp2_option*)> own_options(options,
                                                                               nghttp2_option_del);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 2 * kLargestHead);

  const bool is_server = service_.serve != nullptr;
  must((is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&session_, callbacks,
                                                                               this, options));
  const auto settings = std::to_array<nghttp2_settings_entry>({
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kStreamsPerConnection},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, is_server ? kTaskWindow : kUpstreamWindow},
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
  });
  nghttp2_submit_settings(session_, 0, settings.data(), settings.size() - (is_server ? 1 : 0));
  nghttp2_session_set_local_window_size(session_, 0, 0, 16 << 20);
}

Http2Session::~Http2Session() {
  served_.clear();
  nghttp2_session_del(session_);
}

// False if it has to wait.
bool Http2Session::exchange_frames() {
  std::erase_if(served_, [](const auto& entry) {
    const Served& served = *entry.second;
    return (served.leg.is_closed && !(served.leg.has_sent_all && served.fiber)) ||
           (served.fiber && served.fiber->is_done());
  });
  for (auto& [id, served] : served_) {
    if (served->fiber || !served->leg.head) continue;
    served->fiber = std::make_unique<Fiber>([this, &leg = served->leg] {
      service_.serve(leg);
      work_.notify();
    });
  }
  for (ssize_t size = 1; size > 0 && outgoing_.size() < kLargestHead;) {
    const uint8_t* bytes = nullptr;
    must(size = nghttp2_session_mem_send(session_, &bytes));
    outgoing_.append(bytes, bytes + size);
  }
  const size_t sent = outgoing_.empty() ? 0 : stream_.try_write(outgoing_);
  outgoing_.erase(0, sent);

  const std::optional<std::string> bytes = stream_.try_read();
  if (bytes) must(nghttp2_session_mem_recv(session_, unsigned_data(*bytes), bytes->size()));
  is_over_ = bytes == "" || (outgoing_.empty() && !nghttp2_session_want_read(session_) &&
                             !nghttp2_session_want_write(session_));
  return sent > 0 || bytes;
}

void Http2Session::run() {
  try {
    while (!is_over_) {
      const bool has_moved = exchange_frames();
      if (!is_over_) has_moved ? Fiber::yield() : work_.wait();
    }
    stream_.finish();
  } catch (const Error& error) {
    if (error.code() == EPROTO && service_.on_malformed)
      service_.on_malformed(Refusal(error.what()));
  }
  is_over_ = true;
  for (const auto& [id, leg] : legs_) leg->changed.notify();
}

bool Http2Session::takes_requests() const {
  return !is_over_ && nghttp2_session_check_request_allowed(session_) != 0;
}

std::unique_ptr<Leg> Http2Session::open(bool is_secure) {
  return std::make_unique<StreamLeg>(*this, 0, is_secure);
}

}  // namespace stockade::gateway

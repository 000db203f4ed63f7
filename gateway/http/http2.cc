#include "gateway/http/http2.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "gateway/http/head_rules.h"

namespace stockade::gateway {
namespace {

constexpr uint32_t kStreamsPerConnection = 100;
constexpr size_t kStreamsPerTask = 512;
constexpr uint32_t kTaskWindow = 128 << 10;
constexpr uint32_t kUpstreamWindow = 512 << 10;  // A longer round trip needs more in flight.

size_t streams_served = 0;

void must(ssize_t result) {
  if (result < 0)
    throw Error(format("HTTP/2: {}", nghttp2_strerror(static_cast<int>(result))), {}, EPROTO);
}

// The pairs point into `headers`. nghttp2 copies them, and puts the names in lower case.
std::vector<nghttp2_nv> pairs_of(http::Headers& headers) {
  std::vector<nghttp2_nv> pairs;
  for (auto& [name, value] : headers)
    pairs.push_back({unsigned_data(name), unsigned_data(value), name.size(), value.size()});
  return pairs;
}

http::Head head_of(const http::Headers& fields, bool ends_stream) {
  http::Head head{.has_body = !ends_stream};
  std::string cookies;
  for (const auto& [name, value] : fields) {
    if (name == ":method") {
      head.method = value;
    } else if (name == ":path") {
      head.target = value;
    } else if (name == ":status") {
      head.status = parse_number<int>(value).value_or(0);
    } else if (name == ":authority" || name == "host") {
      // Two values that differ are joined into an invalid host, so that the request is refused.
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
  // An HTTP/1 client would wait for the body of a reply that declared no length.
  if (ends_stream && !head.length && head.status >= 200 && head.status != 204 && head.status != 304)
    head.length = 0;
  drop_hop_by_hop(head);
  return head;
}

}  // namespace

class Http2Session::StreamTransaction : public Transaction {
 public:
  // A client's transaction has id 0 until it sends its head.
  StreamTransaction(Http2Session& owner, int32_t id, bool is_secure)
      : owner_(owner), id_(id), is_secure_(is_secure) {
    if (id > 0) owner_.transactions_[id] = this;
  }

  ~StreamTransaction() override {
    owner_.transactions_.erase(id_);
    if (id_ > 0 && !is_closed) {
      const bool has_answered = has_sent_all && owner_.service_.serve;
      nghttp2_submit_rst_stream(owner_.session_, 0, id_,
                                has_answered ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
    }
    owner_.work_.notify();
  }

  http::Head receive_head() override {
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

  http::Headers trailers() override { return fields; }

  void send_head(const http::Head& sent) override {
    http::Headers all = {{":status", std::to_string(sent.status)}};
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
      owner_.transactions_[id_] = this;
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

  void send_end(const http::Headers& trailers) override {
    last_fields_ = trailers;
    flush([&] { return has_sent_all; });
  }

  void await_hangup() override {
    await([&] { return has_sent_all; });
  }

  // Set by the session's callbacks.
  std::optional<http::Head> head;
  http::Headers fields;
  size_t fields_size = 0;
  std::string inbound;
  bool is_oversized = false;
  bool has_received_all = false;
  bool has_sent_all = false;
  bool is_closed = false;
  WaitQueue changed;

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
    const auto& transactions = static_cast<Http2Session*>(owner)->transactions_;
    if (!transactions.contains(id)) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    StreamTransaction& transaction = *transactions.at(id);
    size = transaction.outbound_.copy(reinterpret_cast<char*>(room), size, transaction.taken_);
    transaction.taken_ += size;
    if (transaction.taken_ < transaction.outbound_.size()) return static_cast<ssize_t>(size);
    transaction.changed.notify();
    if (!transaction.last_fields_)
      return size > 0 ? static_cast<ssize_t>(size) : ssize_t{NGHTTP2_ERR_DEFERRED};
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    const std::vector<nghttp2_nv> pairs = pairs_of(*transaction.last_fields_);
    if (!pairs.empty() && nghttp2_submit_trailer(session, id, pairs.data(), pairs.size()) == 0)
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return static_cast<ssize_t>(size);
  }

  Http2Session& owner_;
  int32_t id_;
  bool is_secure_;
  std::string outbound_;
  size_t taken_ = 0;
  std::optional<http::Headers> last_fields_;
};

struct Http2Session::Served {
  Served(Http2Session& owner, int32_t id) : transaction(owner, id, false) { ++streams_served; }
  ~Served() { --streams_served; }

  StreamTransaction transaction;
  std::unique_ptr<Fiber> fiber;
};

// nghttp2 calls these while it reads and writes. None of them waits.
struct Http2Session::Callbacks {
  static StreamTransaction* find(void* owner, int32_t id) {
    const auto& transactions = static_cast<Http2Session*>(owner)->transactions_;
    return transactions.contains(id) ? transactions.at(id) : nullptr;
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
    StreamTransaction* transaction = find(owner, frame->hd.stream_id);
    if (!transaction) return 0;
    transaction->fields_size += name_size + value_size + 4;
    transaction->is_oversized = transaction->fields_size > kLargestHead;
    if (!transaction->is_oversized)
      transaction->fields.push_back({{name, name + name_size}, {value, value + value_size}});
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* owner) {
    StreamTransaction* transaction = find(owner, frame->hd.stream_id);
    if (!transaction) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && !transaction->head) {
      http::Head head = head_of(std::exchange(transaction->fields, {}), ends_stream(frame));
      if (head.status / 100 != 1) transaction->head = std::move(head);
    }
    if (ends_stream(frame)) transaction->has_received_all = true;
    transaction->changed.notify();
    return 0;
  }

  static int data_received(nghttp2_session* session, uint8_t, int32_t id, const uint8_t* bytes,
                           size_t size, void* owner) {
    if (StreamTransaction* transaction = find(owner, id)) {
      transaction->inbound.append(bytes, bytes + size);
      transaction->changed.notify();
    }
    return nghttp2_session_consume_connection(session, size);
  }

  static int frame_sent(nghttp2_session*, const nghttp2_frame* frame, void* owner) {
    if (StreamTransaction* transaction =
            ends_stream(frame) ? find(owner, frame->hd.stream_id) : nullptr) {
      transaction->has_sent_all = true;
      transaction->changed.notify();
    }
    return 0;
  }

  static int stream_closed(nghttp2_session*, int32_t id, uint32_t, void* owner) {
    if (StreamTransaction* transaction = find(owner, id)) {
      transaction->is_closed = true;
      transaction->changed.notify();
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

// Returns false if nothing can move until the socket is ready or a transaction has work.
bool Http2Session::exchange_frames() {
  std::erase_if(served_, [](const auto& entry) {
    const Served& served = *entry.second;
    return (served.transaction.is_closed && !(served.transaction.has_sent_all && served.fiber)) ||
           (served.fiber && served.fiber->is_done());
  });
  for (auto& [id, served] : served_) {
    if (served->fiber || !served->transaction.head) continue;
    served->fiber = std::make_unique<Fiber>([this, &transaction = served->transaction] {
      service_.serve(transaction);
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
      if (is_over_) break;
      if (has_moved) {
        Fiber::yield();
      } else {
        work_.wait();
      }
    }
    stream_.finish();
  } catch (const Error& error) {
    if (error.code() == EPROTO && service_.on_malformed)
      service_.on_malformed(Refusal(error.what()));
  }
  is_over_ = true;
  for (const auto& [id, transaction] : transactions_) transaction->changed.notify();
}

bool Http2Session::takes_requests() const {
  return !is_over_ && nghttp2_session_check_request_allowed(session_) != 0;
}

std::unique_ptr<Transaction> Http2Session::open(bool is_secure) {
  return std::make_unique<StreamTransaction>(*this, 0, is_secure);
}

}  // namespace stockade::gateway

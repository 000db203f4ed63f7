#include "gateway/relay.h"

#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>

#include "common/error.h"

namespace stockade {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMostConnections = 2048;
constexpr size_t kFdsPerConnection = 6;

struct Census {
  size_t most = 0;
  size_t open = 0;
  size_t sending = 0;  // Those on which the task may have more to say.
};

// A reset tells the peer that the stream broke; a plain close would look like its end.
void reset(tcp::socket& socket) {
  error_code ignored;
  socket.set_option(asio::socket_base::linger(true, 0), ignored);
  socket.close(ignored);
}

// One connection. Bytes go from socket to pipe to socket without entering this process. It lives
// for as long as a wait refers to it.
class Tunnel : public std::enable_shared_from_this<Tunnel> {
 public:
  Tunnel(tcp::socket task, Census& census)
      : task_(std::move(task)), host_(task_.get_executor()), census_(census) {
    ++census_.open;
    ++census_.sending;
  }
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel() {
    --census_.open;
    if (is_sending_) --census_.sending;
  }

  // "localhost" is two addresses, and a server may listen on either.
  void dial(const tcp::endpoint& target, bool may_try_other = true) {
    host_.async_connect(
        target, [self = shared_from_this(), target, may_try_other](error_code error) {
          if (!error) return self->begin();
          self->host_.close(error);
          if (!may_try_other) return reset(self->task_);
          const auto other = target.address().is_v4()
                                 ? asio::ip::address(asio::ip::address_v6::loopback())
                                 : asio::ip::address_v4::loopback();
          self->dial({other, target.port()}, false);
        });
  }

 private:
  struct Direction {
    tcp::socket& from;
    tcp::socket& to;
    Pipe pipe;
    size_t in_pipe = 0;
  };

  void begin() {
    try {
      for (Direction* direction : {&outward_, &inward_}) {
        direction->pipe = make_pipe();
        direction->from.non_blocking(true);
        direction->from.set_option(tcp::no_delay(true));
      }
      // Should this process be killed, the server must not take a part for the whole.
      host_.set_option(asio::socket_base::linger(true, 0));
    } catch (const std::exception&) {
      return break_off();
    }
    pump(outward_);
    pump(inward_);
  }

  // Moves one pipeful, then waits, so that every connection gets its turn.
  void pump(Direction& way) {
    constexpr size_t kPipeful = 1 << 16;
    constexpr unsigned kFlags = SPLICE_F_MOVE | SPLICE_F_NONBLOCK;
    if (!way.from.is_open()) return;
    if (way.in_pipe == 0) {
      const ssize_t taken = splice(way.from.native_handle(), nullptr, way.pipe.writer.get(),
                                   nullptr, kPipeful, kFlags);
      if (taken == 0) return pass_on_end(way);
      if (taken < 0 && errno != EAGAIN) return break_off();
      way.in_pipe = std::max<ssize_t>(taken, 0);
    }
    if (way.in_pipe > 0) {
      const ssize_t given = splice(way.pipe.reader.get(), nullptr, way.to.native_handle(), nullptr,
                                   way.in_pipe, kFlags);
      // The receiver has closed. What it sent before that is still owed to the other side.
      if (given < 0 && errno != EAGAIN) return;
      way.in_pipe -= std::max<ssize_t>(given, 0);
    }
    const bool is_sending = way.in_pipe > 0;
    (is_sending ? way.to : way.from)
        .async_wait(is_sending ? tcp::socket::wait_write : tcp::socket::wait_read,
                    [self = shared_from_this(), &way](error_code error) {
                      if (!error) self->pump(way);
                    });
  }

  void pass_on_end(Direction& way) {
    error_code ignored;
    way.to.shutdown(tcp::socket::shutdown_send, ignored);
    if (&way != &outward_) return;
    host_.set_option(asio::socket_base::linger(false, 0), ignored);
    is_sending_ = false;
    --census_.sending;
  }

  void break_off() {
    reset(task_);
    reset(host_);
  }

  tcp::socket task_;
  tcp::socket host_;
  Direction outward_{task_, host_};
  Direction inward_{host_, task_};
  Census& census_;
  bool is_sending_ = true;
};

class Listener {
 public:
  Listener(asio::io_context& context, Fd socket, Census& census)
      : acceptor_(context), pause_(context), census_(census) {
    auto size = static_cast<socklen_t>(address_.capacity());
    check(getsockname(socket.get(), address_.data(), &size), "read a listener's address");
    acceptor_.assign(address_.protocol(), socket.release());
  }

  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {  // Out of memory or descriptors, most likely. Do not spin on it.
        pause_.expires_after(std::chrono::milliseconds(50));
        return pause_.async_wait([this](error_code) { accept(); });
      }
      if (census_.open < census_.most) {
        std::make_shared<Tunnel>(std::move(socket), census_)->dial(address_);
      } else {
        reset(socket);
      }
      accept();
    });
  }

 private:
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  tcp::endpoint address_;  // Bound by init, so the task has no say in what is dialled.
  Census& census_;
};

size_t make_room_for_tunnels() {
  constexpr size_t kOtherFds = 192;
  rlimit files{};
  check(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  files.rlim_cur = files.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
  const size_t spare = files.rlim_max - std::min<size_t>(files.rlim_max / 2, kOtherFds);
  return std::min(kMostConnections, spare / kFdsPerConnection);
}

}  // namespace

void relay_loopback(std::vector<Fd> sockets, int supervisor,
                    const std::function<void()>& on_ready) {
  Census census{.most = make_room_for_tunnels()};
  asio::io_context context(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE);
  std::list<Listener> listeners;
  for (Fd& socket : sockets) {
    listeners.emplace_back(context, std::move(socket), census);
  }
  asio::posix::stream_descriptor channel(context, duplicate(supervisor).release());
  channel.async_wait(asio::posix::stream_descriptor::wait_read,
                     [&](error_code) { context.stop(); });

  on_ready();
  for (Listener& listener : listeners) listener.accept();
  context.run();

  context.restart();
  context.poll();  // Takes the connections that are still waiting.
  while (census.sending > 0) context.run_one();
}

}  // namespace stockade

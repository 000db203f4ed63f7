#include "gateway/dns/resolver.h"

#include <ares.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/text.h"
#include "gateway/io/fiber.h"

namespace stockade::gateway {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Lookup {
  std::vector<Address> addresses;
  std::string reply;
  bool is_over = false;
  Clock::time_point began = Clock::now();
  WaitQueue ended;
};

std::multimap<std::string, Address> read_hosts_file() {
  std::string text = read_if_present(AT_FDCWD, "/etc/hosts").value_or("");
  std::ranges::replace(text, '\t', ' ');
  std::multimap<std::string, Address> hosts;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(trim(line.substr(0, line.find('#'))), ' ');
    const std::optional<Address> address = words.empty() ? std::nullopt : Address::parse(words[0]);
    for (size_t i = 1; address && i < words.size(); ++i)
      hosts.emplace(lower_case(words[i]), *address);
  }
  return hosts;
}

void take_answer(void* owner, int, int, ares_addrinfo* answer) {
  const std::unique_ptr<std::shared_ptr<Lookup>> lookup(
      static_cast<std::shared_ptr<Lookup>*>(owner));
  for (const ares_addrinfo_node* node = answer ? answer->nodes : nullptr; node;
       node = node->ai_next) {
    Address& address = (*lookup)->addresses.emplace_back();
    if (node->ai_family == AF_INET) {
      address =
          Address::v4(ntohl(reinterpret_cast<const sockaddr_in*>(node->ai_addr)->sin_addr.s_addr));
    } else {
      std::memcpy(address.bytes.data(),
                  &reinterpret_cast<const sockaddr_in6*>(node->ai_addr)->sin6_addr,
                  sizeof(in6_addr));
    }
  }
  ares_freeaddrinfo(answer);
  (*lookup)->is_over = true;
  (*lookup)->ended.notify();
}

void take_reply(void* owner, int, int, unsigned char* reply, int size) {
  const std::unique_ptr<std::shared_ptr<Lookup>> lookup(
      static_cast<std::shared_ptr<Lookup>*>(owner));
  if (reply) (*lookup)->reply.assign(reply, reply + size);
  (*lookup)->is_over = true;
  (*lookup)->ended.notify();
}

void await_lookup(Lookup& lookup, std::chrono::seconds timeout) {
  try {
    const Deadline deadline(
        std::chrono::ceil<std::chrono::milliseconds>(lookup.began + timeout - Clock::now()),
        "resolve");
    while (!lookup.is_over) lookup.ended.wait();
  } catch (const Error& error) {
    if (error.code() != ETIMEDOUT) throw;
  }
}

}  // namespace

// Drives c-ares from the event loop. c-ares says which sockets to watch, and a timer runs its
// timeouts while any socket is open.
struct Resolver::State {
  explicit State(EventLoop& its_loop) : loop(its_loop), timer(its_loop) {}

  static void note_socket(void* self, int fd, int wants_read, int wants_write) {
    State& state = *static_cast<State*>(self);
    state.sockets.erase(fd);
    if (!wants_read && !wants_write) return;
    state.sockets.try_emplace(fd, state.loop, fd);
    state.await_reply(fd);
    if (wants_write)
      state.sockets.at(fd).when_writable(
          [&state, fd] { ares_process_fd(state.channel, ARES_SOCKET_BAD, fd); });
  }

  void await_reply(int fd) {
    sockets.at(fd).when_readable([this, fd] {
      await_reply(fd);
      ares_process_fd(channel, fd, ARES_SOCKET_BAD);
    });
  }

  void tick() {
    ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    if (!sockets.empty()) timer.after(200ms, [this] { tick(); });
  }

  // Connections made within ten seconds share one lookup.
  std::shared_ptr<Lookup> lookup_of(const std::string& name) {
    std::erase_if(recent, [now = Clock::now()](const auto& entry) {
      return now - entry.second->began > 10s;
    });
    std::shared_ptr<Lookup>& lookup = recent[name];
    if (lookup) return lookup;
    lookup = std::make_shared<Lookup>();
    const ares_addrinfo_hints hints{ARES_AI_NOSORT, AF_UNSPEC, SOCK_STREAM};
    ares_getaddrinfo(channel, (name + ".").c_str(), nullptr, &hints, take_answer,
                     new std::shared_ptr(lookup));
    tick();
    return lookup;
  }

  EventLoop& loop;
  Timer timer;
  ares_channel channel = nullptr;
  std::map<int, Watch> sockets;
  std::multimap<std::string, Address> hosts = read_hosts_file();
  std::map<std::string, std::shared_ptr<Lookup>> recent;
};

Resolver::Resolver(EventLoop& loop) : state_(std::make_unique<State>(loop)) {
  std::string only_dns = "b";
  ares_options options{};
  options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
  options.timeout = 2000;
  options.lookups = only_dns.data();
  options.sock_state_cb = State::note_socket;
  options.sock_state_cb_data = state_.get();
  const int result = ares_init_options(
      &state_->channel, &options,
      ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
  if (result != ARES_SUCCESS)
    throw Error(format("cannot start the resolver: {}", ares_strerror(result)));
}

Resolver::~Resolver() {
  ares_destroy(state_->channel);
}

std::vector<Address> Resolver::resolve(const std::string& name, std::chrono::seconds timeout) {
  if (name == "localhost" || name.ends_with(".localhost")) return {kLoopback4, kLoopback6};
  std::vector<Address> addresses;
  for (auto [entry, end] = state_->hosts.equal_range(name); entry != end; ++entry)
    addresses.push_back(entry->second);
  if (addresses.empty()) {
    const std::shared_ptr<Lookup> lookup = state_->lookup_of(name);
    await_lookup(*lookup, timeout);
    addresses = lookup->addresses;
  }
  std::ranges::stable_partition(addresses, &Address::is_v4);
  return addresses;
}

std::string Resolver::query(const std::string& name, uint16_t type, std::chrono::seconds timeout) {
  constexpr int kInternetClass = 1;
  const auto lookup = std::make_shared<Lookup>();
  ares_query(state_->channel, name.c_str(), kInternetClass, type, take_reply,
             new std::shared_ptr(lookup));
  state_->tick();
  await_lookup(*lookup, timeout);
  return lookup->reply;
}

}  // namespace stockade::gateway

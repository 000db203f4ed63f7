// stockade serve and stockade mcp: they open what needs privilege, and become the launcher.

#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include "base/digest.h"
#include "base/json.h"
#include "base/os/sibling_program.h"
#include "base/os/sockets.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/text.h"
#include "base/url.h"
#include "cli/commands/serve_actions.h"
#include "engine/policy/resolve.h"
#include "engine/run/launch.h"
#include "policies/config.h"
#include "protocol/service_jobs.h"
#include "store/bounded_wait.h"
#include "store/queue_store.h"

namespace stockade::cli {
namespace {

constexpr const char* kDesk = "service";

// The children of a launcher that has just died hold its desk and its sockets a moment longer.
constexpr int kMostTries = 200;
constexpr useconds_t kPause = 10'000;

template <typename Listen>
Fd once_free(Listen listen) {
  for (int tries = 1;; usleep(kPause)) {
    try {
      return listen();
    } catch (const Error& error) {
      if (error.code() != EADDRINUSE || ++tries == kMostTries) throw;
    }
  }
}

Fd take_desk(const store::Store& store) {
  Fd queue_store = open_at(store.directory(kDesk).get(), ".", O_RDONLY);
  for (int tries = 0; !lock(queue_store.get(), LOCK_EX | LOCK_NB); usleep(kPause)) {
    if (++tries == kMostTries)
      throw Error(format("a service is running on {} already", store.path()),
                  "stop it, or set STOCKADE_HOME");
  }
  return queue_store;
}

// Anybody may connect, since who they are is asked afterwards.
Fd listen_on_path(const std::string& path) {
  const Fd directory = open_at(AT_FDCWD, parent_path(path), O_PATH | O_DIRECTORY);
  sockaddr_un address{AF_UNIX};
  const std::string name = path.size() < sizeof address.sun_path
                               ? path
                               : join_path(proc_path(directory.get()), base_name(path));
  if (name.copy(address.sun_path, sizeof address.sun_path - 1) < name.size())
    throw Error(format("the name of {} is too long", path), "shorten it");
  Fd socket(
      check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  const auto* place = reinterpret_cast<const sockaddr*>(&address);
  if (const auto old = status_at(AT_FDCWD, path);
      old && S_ISSOCK(old->st_mode) && connect(socket.get(), place, sizeof address) < 0 &&
      errno == ECONNREFUSED)
    unlink(path.c_str());
  const mode_t usual = umask(0111);
  const int bound = bind(socket.get(), place, sizeof address);
  umask(usual);
  if (bound < 0)
    throw Error::from_errno(errno, "listen at " + path).with_cure("give another --socket");
  check(listen(socket.get(), SOMAXCONN), "listen at {}", path);
  return socket;
}

SocketAddress parse_listener(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  const std::optional<Address> address =
      host == policies::kLocalhost ? kLoopback4 : Address::parse(host);
  const std::optional<uint16_t> port = parse_number<uint16_t>(text.substr(colon + 1));
  if (colon == std::string::npos || !address || !port)
    throw Error(format("--listen: {} is not ADDRESS:PORT", text), "write it as 127.0.0.1:8080");
  return {*address, *port};
}

bool is_every_address(const Address& address) {
  return address == Address() || address == Address::v4(0);
}

// One on every address is at each of the host's.
std::vector<Address> addresses_of(const Address& listened) {
  std::vector<Address> addresses = {listened};
  ifaddrs* first = nullptr;
  if (!is_every_address(listened)) return addresses;
  check(getifaddrs(&first), "list this host's addresses");
  for (const ifaddrs* one = first; one; one = one->ifa_next) {
    if (!one->ifa_addr ||
        (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
      continue;
    const size_t size =
        one->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    addresses.push_back(
        SocketAddress::from_kernel({reinterpret_cast<const char*>(one->ifa_addr), size})
            .value()
            .address);
  }
  freeifaddrs(first);
  return addresses;
}

// Returns its URL.
std::string add_listener(const std::string& text, const policies::Config& config,
                         const store::Store& store, Object& settings, std::vector<Fd>& fds) {
  const policies::ServiceSettings& service = config.service;
  SocketAddress place = parse_listener(text);
  const bool is_local = is_loopback(place.address) && !is_every_address(place.address);
  if (service.certificate.empty() != service.private_key.empty() ||
      (!is_local && service.certificate.empty()))
    throw Error(
        format("--listen: {} needs TLS", text),
        format("set service.certificate and service.private_key in {}, or listen on the loopback",
               config.path));
  place = local_address(fds.emplace_back(once_free([&] { return listen_at(place); })).get());
  for (const std::string& path : {service.certificate, service.private_key}) {
    if (!path.empty())
      fds.push_back(
          sealed_file("tls", read_file(AT_FDCWD, join_path(parent_path(config.path), path))));
  }
  std::vector<std::string> hosts = service.hosts;
  std::string endpoints;
  for (const Address& address : addresses_of(place.address)) {
    hosts.push_back(address.text());
    endpoints += host_and_port(address.text(), std::to_string(place.port)) + "\n";
    if (is_loopback(address)) endpoints += format("127.0.0.0/8:{0}\nlocalhost:{0}\n", place.port);
  }
  replace_file(open_at(AT_FDCWD, store.path(), O_PATH).get(), engine::kServiceEndpoints, endpoints);
  settings.push_back({"hosts", Value::list(hosts)});
  return format("http{}://{}", service.certificate.empty() ? "" : "s",
                host_and_port(place.address.text(), std::to_string(place.port)));
}

// A personal service's desk is of no use once it has gone.
void remove_deserted_desks(int desks) {
  for (const std::string& name : list_directory(desks)) {
    if (const Fd queue_store = open_if_present(desks, name, O_RDONLY);
        queue_store && lock(queue_store.get(), LOCK_EX | LOCK_NB))
      remove_tree(desks, name);
  }
}

// Becomes the launcher, which has none of this program's code. `fds` are for the front.
int hand_over(protocol::ServiceSpec service_spec, const PolicyChoice& policy, const Fd& desk_lock,
              const std::vector<Fd>& fds) {
  store::QueueStore(store::Store(service_spec.home.state), service_spec.queue_store).prepare();
  Value flags = Value::Array{};
  for (const PolicyChoice::Flag& flag : policy.flags)
    flags.push(Object{{"key", flag.key->name}, {"text", flag.text}});
  service_spec.policy = Object{{"files", Value::list(policy.files)}, {"flags", flags}};
  const Fd written = sealed_file("charter", to_byte_json(to_plain(service_spec)));
  std::vector<int> all = borrow(fds);
  all.insert(all.begin(), {written.get(), desk_lock.get()});
  auto [ours, theirs] = make_socket_pair();
  Channel(std::move(ours)).send(protocol::kBegin, {}, all);
  return SiblingProgram(protocol::kLauncherProgram).execute(theirs.get(), whole_environment());
}

}  // namespace

int command::serve(const Invocation& invocation, const engine::Context& context) {
  const store::Store store(context.home.state);
  const Fd queue_store = take_desk(store);
  PolicyChoice policy;
  if (const auto confinement = invocation.value("--confinement"))
    policy.flags.push_back({policies::find_key("confinement"), *confinement});
  engine::resolve_policy(policy, context.caller);

  const bool is_the_hosts = geteuid() == 0 && environment_variable("STOCKADE_HOME").empty();
  const std::string path = context.caller.expand(
      invocation.value("--socket")
          .value_or(is_the_hosts ? "/run/stockade.sock" : store.path() + "/service.sock"));
  Object settings;
  std::vector<Fd> fds;
  fds.push_back(once_free([&] { return listen_on_path(path); }));
  const std::string endpoints = join_path(store.path(), engine::kServiceEndpoints);
  unlink(endpoints.c_str());
  const std::string url =
      invocation.has("--listen")
          ? add_listener(invocation.value("--listen").value(),
                         policies::Config::load(context.home.config), store, settings, fds)
          : "";

  protocol::ServiceSpec service_spec{.own = context.caller,
                                     .home = context.home,
                                     .queue_store = kDesk,
                                     .front = settings,
                                     .litter = {path, endpoints}};
  if (invocation.json)
    service_spec.announcement =
        to_json(Object{{"socket", path}, {"url", url.empty() ? Value() : url}}) + "\n";
  if (!invocation.quiet)
    service_spec.notice = format("serving at {}{}", path, url.empty() ? "" : " and " + url);
  return hand_over(service_spec, policy, queue_store, fds);
}

int command::mcp(const Invocation& invocation, const engine::Context& context) {
  engine::resolve_policy(invocation.policy, context.caller);
  const Fd desks =
      open_at(store::Store(context.home.state).directory("desks").get(), ".", O_RDONLY);
  store::lock_or_give_up(desks.get(), LOCK_EX, "another stockade mcp to start");
  remove_deserted_desks(desks.get());
  const std::string name = hex(random_bytes(8));
  const Fd queue_store = make_directory(desks.get(), name, S_IRWXU);
  lock(queue_store.get(), LOCK_EX);
  lock(desks.get(), LOCK_UN);
  return hand_over({context.caller, context.home, "desks/" + name, true, {}, Object{}},
                   invocation.policy, queue_store, {});
}

}  // namespace stockade::cli

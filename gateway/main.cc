// stockade-gateway: a task's only way out. The supervisor starts it without privilege, in the
// host's network namespace, and hands it sockets that listen in the task's.

#include <sys/prctl.h>
#include <unistd.h>

#include "gateway/confinement.h"
#include "gateway/server.h"
#include "gateway/tls/roots.h"
#include "protocol/gateway.h"

namespace stockade::gateway {
namespace {

void send_trust(Gateway& gateway) {
  const std::string added = gateway.wiring.added_roots + gateway.tls.authority_pem();
  const std::string all = gateway.system_roots + added;
  std::vector<Fd> files;
  for (const std::string& bytes : {all, added, java_trust_store(all)})
    files.push_back(sealed_file("roots", bytes));
  gateway.link.channel().send(protocol::from_gateway::kTrust, {}, borrow(files));
}

void serve(Channel& supervisor) {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  close_all_but(kChannelFd);
  Message start = supervisor.expect(protocol::to_gateway::kServe);
  Server::Sockets sockets{start.take_fd(0), start.take_fd(2)};
  const size_t first_listener = 3 + start.body["published"].as<size_t>();
  for (size_t index = 3; index < start.fds.size(); ++index)
    (index < first_listener ? sockets.published : sockets.listeners)
        .push_back(start.take_fd(index));

  Gateway gateway(supervisor, start.body, sockets.spec.get(), start.take_fd(1).get());
  Server server(gateway, std::move(sockets));
  if (gateway.policy.has_network() && gateway.access.changes_trust()) send_trust(gateway);
  confine_gateway();
  server.run();
  _exit(0);  // The supervisor is waiting, and the rest is only memory.
}

}  // namespace
}  // namespace stockade::gateway

int main() {  // NOLINT(bugprone-exception-escape): with no supervisor, there is nobody to tell.
  using namespace stockade;
  using namespace stockade::gateway;
  Channel supervisor{Fd(kChannelFd)};
  try {
    serve(supervisor);
  } catch (...) {
    supervisor.send_failure(current_error());
  }
  return 1;
}

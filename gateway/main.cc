// stockade-gateway: a task's only way out. The supervisor starts it without privilege, in the
// host's network namespace, and hands it sockets that listen in the task's.

#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "gateway/confinement.h"
#include "gateway/server.h"
#include "gateway/tls/roots.h"
#include "protocol/gateway.h"

namespace stockade::gateway {
namespace {

void send_trust(Gateway& gateway) {
  const std::string added = gateway.network_config.added_roots + gateway.tls.authority_pem();
  const std::string all = gateway.system_roots + added;
  gateway.supervisor.send(
      protocol::from_gateway::Trust{.all_roots = sealed_file("roots", all),
                                    .added_roots = sealed_file("roots", added),
                                    .java_store = sealed_file("roots", java_trust_store(all))});
}

void serve(Channel& supervisor) {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
  close_all_but({kChannelFd});
  const auto start = protocol::expect<protocol::to_gateway::Serve>(supervisor);
  Gateway gateway(supervisor, start);
  Server server(gateway, start);
  if (gateway.policy.has_network() && gateway.access.changes_trust()) send_trust(gateway);
  confine_gateway();
  server.run();
  _exit(0);  // Skip the destructors: the supervisor is waiting, and they only free memory.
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

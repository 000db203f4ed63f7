// stockade-gateway: a task's only way out. The supervisor starts it without privilege, in the
// host's network namespace, and hands it sockets that listen in the task's.

#include "common/channel.h"
#include "common/requests.h"
#include "gateway/confinement.h"
#include "gateway/relay.h"

int main() {  // NOLINT(bugprone-exception-escape): with no supervisor, there is nobody to tell.
  using namespace stockade;
  Channel supervisor{Fd(kChannelFd)};
  try {
    close_all_but(kChannelFd);
    relay_loopback(supervisor.expect(request::kServe).fds, kChannelFd, confine_gateway);
    return 0;
  } catch (...) {
    supervisor.send_failure(current_error());
    return 1;
  }
}

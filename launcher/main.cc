// stockade-launcher: the privileged part of the service. `stockade serve` becomes this program once
// it has opened the listeners.

#include <unistd.h>

#include "base/console.h"
#include "launcher/launcher.h"
#include "protocol/service_jobs.h"
#include "store/result.h"

int main() {
  using namespace stockade;
  try {
    const protocol::StartService start = [] {
      Channel channel{Fd(kChannelFd)};
      return protocol::expect<protocol::StartService>(channel);
    }();
    const auto service = protocol::unpack<protocol::ServiceSpec>(start.spec);
    launcher::Launcher launcher(service, start.for_front.take());
    print(service.announcement);
    if (!service.notice.empty()) tell(service.notice);
    launcher.run();
    for (const std::string& file : service.files_to_remove) unlink(file.c_str());
    return 0;
  } catch (...) {
    tell(current_error());
    return store::kExitRefused;
  }
}

// stockade-launcher: the privileged part of the service. `stockade serve` becomes it, once it has
// made the listeners.

#include <unistd.h>

#include "base/console.h"
#include "base/json.h"
#include "base/plain.h"
#include "launcher/launcher.h"

int main() {
  using namespace stockade;
  using namespace stockade::launcher;
  try {
    Message begin = Channel(Fd(kChannelFd)).expect(protocol::kBegin);
    const auto service_spec =
        from_plain<protocol::ServiceSpec>(parse_byte_json(read_all(begin.take_fd(0).get())));
    const Fd desk_lock = begin.take_fd(1);
    begin.fds.erase(begin.fds.begin(), begin.fds.begin() + 2);
    Launcher launcher(service_spec, std::move(begin.fds));
    print(service_spec.announcement);
    if (!service_spec.notice.empty()) tell(service_spec.notice);
    launcher.run();
    for (const std::string& file : service_spec.litter) unlink(file.c_str());
    return 0;
  } catch (...) {
    tell(current_error());
    return store::kExitRefused;
  }
}

// stockade-launcher: the privileged part of the service. `stockade serve` becomes it, once it has
// made the listeners.

#include <unistd.h>

#include "base/console.h"
#include "base/json.h"
#include "base/plain.h"
#include "launcher/launcher.h"

int main() {
  using namespace stockade;
  try {
    Message begin = Channel(Fd(kChannelFd)).expect(service::kBegin);
    const auto charter =
        from_plain<service::Charter>(parse_byte_json(read_all(begin.take_fd(0).get())));
    const Fd desk_lock = begin.take_fd(1);
    begin.fds.erase(begin.fds.begin(), begin.fds.begin() + 2);
    service::Launcher launcher(charter, std::move(begin.fds));
    print(charter.announcement);
    if (!charter.notice.empty()) tell(charter.notice);
    launcher.run();
    for (const std::string& file : charter.litter) unlink(file.c_str());
    return 0;
  } catch (...) {
    tell(current_error());
    return kExitRefused;
  }
}

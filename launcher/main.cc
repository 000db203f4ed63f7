// stockade-launcher: what stays root when others start tasks. `stockade serve` and `stockade
// launcher` become this program once they have opened their listeners.

#include <unistd.h>

#include "base/console.h"
#include "launcher/service/launcher.h"
#include "launcher/users/user_launcher.h"
#include "protocol/service_jobs.h"
#include "store/result.h"

namespace stockade::launcher {
namespace {

void run_service(const protocol::StartService& start) {
  const auto service = protocol::unpack<protocol::ServiceSpec>(start.spec);
  Launcher launcher(service, start.for_front.take());
  print(service.announcement);
  if (!service.notice.empty()) tell(service.notice);
  launcher.run();
  for (const std::string& file : service.files_to_remove) unlink(file.c_str());
}

}  // namespace
}  // namespace stockade::launcher

int main() {
  using namespace stockade;
  try {
    std::optional<Message> first = Channel(Fd(kChannelFd)).receive();
    if (!first ||
        !protocol::dispatch(
            *first, [](const protocol::StartService& start) { launcher::run_service(start); },
            [](const protocol::launcher::Start& start) { launcher::serve_users(start); }))
      throw Error("stockade-launcher is started by stockade");
    return 0;
  } catch (...) {
    tell(current_error());
    return store::kExitRefused;
  }
}

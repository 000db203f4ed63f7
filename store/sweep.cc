#include "store/sweep.h"

#include "base/console.h"
#include "base/os/broker_client.h"
#include "protocol/control_socket.h"
#include "store/leftover_cgroups.h"
#include "store/store.h"

namespace stockade::store {

bool sweep(const std::string& state) try {
  if (deputy()) {
    deputy()->ask("sweep", {}, {});
    return true;
  }
  if (!needs_sweep(state)) return true;
  for (const std::string& failure : protocol::run_sweep(state)) tell("warning: " + failure);
  return true;
} catch (const Error& error) {
  tell(error.at("warning: cleaning up after earlier tasks"));
  return false;
}

}  // namespace stockade::store

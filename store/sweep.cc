#include "store/sweep.h"

#include "base/console.h"
#include "base/os/broker_client.h"
#include "protocol/supervisor_link.h"
#include "store/bounded_wait.h"
#include "store/leftover_cgroups.h"
#include "store/store.h"

namespace stockade::store {

std::vector<std::string> sweep_quietly(const std::string& state) {
  remove_leftover_cgroups(state);
  if (Store::abandoned_claims(state).empty()) return {};
  protocol::SupervisorLink link = protocol::SupervisorLink::start();
  link.channel.send("sweep", {{"state", state}});
  BoundedWait("the clean-up", [&] {
    return std::vector{link.pid};
  }).until_readable(link.channel.fd());
  const Message swept = link.channel.expect("swept");
  link.wait_until_gone();
  return swept.body["failures"].texts();
}

bool sweep(const std::string& state) try {
  if (deputy()) {
    deputy()->ask("sweep", {}, {});
    return true;
  }
  for (const std::string& failure : sweep_quietly(state)) tell("warning: " + failure);
  return true;
} catch (const Error& error) {
  tell(error.at("warning: cleaning up after earlier tasks"));
  return false;
}

}  // namespace stockade::store

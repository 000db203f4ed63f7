#include "store/sweep.h"

#include "base/console.h"
#include "base/os/broker_client.h"
#include "protocol/broker.h"
#include "protocol/supervisor_link.h"
#include "store/bounded_wait.h"
#include "store/leftover_cgroups.h"
#include "store/store.h"

namespace stockade::store {

bool sweep(const std::string& state) try {
  if (deputy()) {
    deputy()->ask(protocol::to_monitor::kSweep, {}, {});
    return true;
  }
  remove_leftover_cgroups(state);
  if (Store::abandoned_claims(state).empty()) return true;
  protocol::SupervisorLink link = protocol::SupervisorLink::start();
  link.channel.send(protocol::request::kSweep, {{"state", state}});
  BoundedWait("the clean-up", [&] {
    return std::vector{link.pid};
  }).until_readable(link.channel.fd());
  const Message swept = link.channel.expect(protocol::reply::kSwept);
  for (const std::string& failure : swept.body["failures"].texts()) tell("warning: " + failure);
  link.wait_until_gone();
  return true;
} catch (const Error& error) {
  tell(error.at("warning: cleaning up after earlier tasks"));
  return false;
}

}  // namespace stockade::store

#include "records/sweep.h"

#include "common/console.h"
#include "common/deputy.h"
#include "common/monitor_protocol.h"
#include "common/supervisor_link.h"
#include "records/store.h"

namespace stockade {

void sweep(const std::string& state) try {
  if (deputy()) return void(deputy()->ask(to_monitor::kSweep, {}, {}));
  if (Store::abandoned_claims(state).empty()) return;
  SupervisorLink link = SupervisorLink::start();
  link.channel.send(request::kSweep, {{"state", state}});
  const Message swept = link.channel.expect(reply::kSwept);
  for (const std::string& failure : swept.body["failures"].texts()) tell("warning: " + failure);
  link.wait_until_gone();
} catch (const Error& error) {
  tell(error.at("warning: cleaning up after earlier tasks"));
}

}  // namespace stockade

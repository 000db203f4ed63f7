#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/directories.h"
#include "base/error.h"
#include "base/os/bounded_wait.h"
#include "base/os/caller.h"
#include "engine/broker.h"
#include "store/store.h"

namespace stockade::engine {

// A warning or a line of progress, which an operation gives while it carries on.
struct Notice {
  // When a command line should show the notice.
  enum class Show : uint8_t { kAlways, kUnlessQuiet, kOnTerminal };

  std::string text;
  std::string cure;  // What the user can do about it. May be empty.
  Show show = Show::kAlways;
};

// What every operation is given: who is calling, where Stockade keeps their files, how to reach
// those files, and where notices go.
struct Context {
  Caller caller;
  Home home;
  // The service's own user, if the call came through a service. That user fetches the secrets.
  std::optional<Caller> service_user;
  std::function<void(const Notice&)> notify = [](const Notice&) {};  // Never null.
  const Broker* broker = &Broker::direct();                          // Never null.

  // Opens the state directory, and makes it if need be.
  store::Store store() const { return store::Store(home.state, *broker, wait_notice()); }
  // Sends the news that a wait has become long to `notify`.
  WaitNotice wait_notice() const;
  // Reports a failure that the operation survives.
  void warn(const Error& error) const { notify({error.what(), error.cure()}); }

  // For the user who started this process, with the directories that the environment names.
  static Context of_this_process();
};

}  // namespace stockade::engine

#pragma once

#include <string>

#include "engine/context.h"
#include "protocol/launcher.h"

// Root's record of who may use the launcher. Both operations throw unless this process is root.
namespace stockade::engine {

// Returns the user of that name or uid. Throws for one whom the launcher cannot serve.
Caller user_to_admit(const std::string& name);

struct SetupResult {
  Caller user;
  bool is_admitted = false;
  bool has_systemd = false;  // If not, the launcher must be started by hand.

  Value to_value() const;
};

// Admits the user, and has systemd listen for the launcher. A ceiling that is not set stays as it
// was.
SetupResult admit_user(const std::string& name, const protocol::launcher::Ceilings& ceilings);
// The user's tasks go on, and what they stored stays. With the last user, the launcher is disabled.
SetupResult remove_user(const std::string& name);

}  // namespace stockade::engine

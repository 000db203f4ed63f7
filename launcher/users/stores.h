#pragma once

#include <string>

#include "launcher/users/user_context.h"
#include "protocol/launcher.h"
#include "store/retention.h"

// An admitted user has a store for each state directory of their own, so that STOCKADE_HOME keeps
// tasks apart as it does without the launcher.
namespace stockade::launcher {

// Throws unless `name` has the form of a store's name.
std::string path_of_store(const UserContext& context, const std::string& name);

// Makes the store if it is new, and brings its key and its note of the directory up to date.
store::Store open_store(const UserContext& context, const protocol::launcher::Hello& hello);

// Collects the garbage of each store whose directory the user has removed. With `even_unapplied`,
// such a store goes whole, unless it has a live task.
store::RetentionReport collect_abandoned_stores(const UserContext& context, const Caller& user,
                                                bool even_unapplied);

}  // namespace stockade::launcher

#pragma once

#include "engine/context.h"
#include "policies/policy.h"
#include "protocol/control.h"

namespace stockade::engine {

// The image that a policy names. A later run keeps the one that `request` has, whatever the name
// means now.
Image choose_image(const Context& context, const policies::Policy& policy,
                   const protocol::RunRequest& request);

// What an image runs if it is given no command.
std::vector<std::string> command_of_image(const Context& context, const std::string& name);

// A setting of an image's configuration, which may lack any. Each throws if it has another form.
std::string text_in(const Value& config, const char* key);
std::vector<std::string> texts_in(const Value& config, const char* key);

}  // namespace stockade::engine

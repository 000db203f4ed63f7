#pragma once

#include <string>
#include <vector>

#include "base/image.h"
#include "engine/context.h"
#include "policies/policy.h"
#include "protocol/control.h"

namespace stockade::engine {

// Returns the image that a policy names. A fork or a resumed task keeps the image that `request`
// already has, whatever the name means now.
Image choose_image(const Context& context, const policies::Policy& policy,
                   const protocol::RunRequest& request, bool is_container);

// Sets a variable in the "config" table of an image's configuration.
void set_variable(Value& settings, const std::string& name, const std::string& value);

// Returns an image's Entrypoint and Cmd, which run if the task is given no command.
std::vector<std::string> command_of_image(const Context& context, const std::string& name);

// Each returns a setting of an image's configuration, which is empty if the image lacks it. Each
// throws if the setting has another type or holds a NUL.
std::string text_in(const Value& config, const char* key);
std::vector<std::string> texts_in(const Value& config, const char* key);

}  // namespace stockade::engine

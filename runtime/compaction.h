#pragma once

#include "runtime/models/model.h"

namespace stockade::runtime {

// Has the model sum up all but the input and the latest turns, which may keep `room` tokens. False
// if there is nothing to sum up.
bool compact(Conversation& conversation, Model& model, const policies::Redactor& redactor,
             uint64_t room);

}  // namespace stockade::runtime

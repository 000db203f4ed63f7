#pragma once

#include "runtime/models/model.h"

namespace stockade::runtime {

// Shortens the context: the model summarises all but the input and the latest turns, which may keep
// `room` tokens. Returns false if there is nothing to summarise.
bool compact(Conversation& conversation, Model& model, const policies::Redactor& redactor,
             uint64_t room);

}  // namespace stockade::runtime

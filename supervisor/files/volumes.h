#pragma once

#include "protocol/control.h"
#include "store/layers/stack.h"
#include "store/store.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Makes the volume if need be, and adds it to `grants`. `image` has the layers of the task's image,
// if it has one. Returns the volume. An image's draft is locked for as long as that is open.
Fd add_volume(Grants& grants, const policies::PathGrant& volume, const store::Store& store,
              const protocol::RunRequest& request, const store::Layers& image);

}  // namespace stockade::supervisor

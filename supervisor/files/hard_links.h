#pragma once

#include "store/layers/layer_store.h"
#include "store/layers/view.h"

namespace stockade::supervisor {

// An overlay copies a lower file up by one name, so a write would not reach the file's other names.
// This copies up each file that a task gave several names, once, and links those names again.
// `overlay` is a new mount of the layers `own`, beneath `task_upper` unless that is -1. Where no
// layer has a hard link, nothing is walked after the first time, and nothing is copied.
void keep_hard_links(int overlay, const store::LayerStore& store, const store::Layers& own,
                     int task_upper, store::Marks marks);

}  // namespace stockade::supervisor

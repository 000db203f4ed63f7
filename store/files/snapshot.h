#pragma once

#include <functional>
#include <string>

#include "base/os/tree.h"

namespace stockade::store {

// Copies the layers that `wanted` picks from one files/ directory into another, with their
// whiteouts, overlay marks, holes, hard links, owners, modes and times. Their writers must be
// frozen or gone.
void copy_layers(int from, int to, const std::function<bool(const std::string&)>& wanted);
bool is_kept_layer(const std::string& name);

// Gives layers to a task with other ids.
void change_owners(int layers, const std::function<Owner(const Entry&)>& change);

void remove_transient_layers(int layers);

}  // namespace stockade::store

#pragma once

#include <functional>
#include <string>

#include "base/os/tree.h"

namespace stockade::store {

// Copies the layers whose names `wanted` accepts from one directory of layers to another. It keeps
// whiteouts, overlay xattrs, holes, hard links, owners, modes and times. Whatever writes to the
// layers must be frozen or gone.
void copy_layers(int from, int to, const std::function<bool(const std::string&)>& wanted);
// Returns whether an entry of the layers is kept after the task ends.
bool is_kept_layer(const std::string& name);

// Sets the owner of everything beneath `layers` to what `change` returns for it. A resumed or
// forked task needs this, since it runs under other ids.
void change_owners(int layers, const std::function<Owner(const Entry&)>& change);

// Removes the entries that is_kept_layer() rejects.
void remove_transient_layers(int layers);

}  // namespace stockade::store

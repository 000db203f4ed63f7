#pragma once

#include <functional>
#include <optional>

#include "store/layers/entry_copier.h"

namespace stockade::store {

using OpenNode = std::function<Fd(const Node& file)>;

// Returns whether two nodes have one type, mode and content, or are both missing. It reads no
// further than the first difference.
bool are_alike(const std::optional<Node>& one, const std::optional<Node>& other,
               const OpenNode& open_one = EntryCopier::open_source,
               const OpenNode& open_other = EntryCopier::open_source);

}  // namespace stockade::store

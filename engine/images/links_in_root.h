#pragma once

#include <functional>
#include <string>

#include "store/layers/view.h"

namespace stockade::engine {

// Returns `path` without links, relative to a root that neither ".." nor a link can leave. What is
// missing is taken as it is written. `target_of` returns "" for what is no link. Throws at a loop.
std::string follow_links(const std::string& path,
                         const std::function<std::string(const std::string&)>& target_of);
std::string follow_links(const std::string& path, const store::View& root);

}  // namespace stockade::engine

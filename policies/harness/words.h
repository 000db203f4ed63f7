#pragma once

#include <string>
#include <vector>

namespace stockade::policies {

// As a shell would part them, but with nothing expanded, redirected or joined on.
std::vector<std::string> words_in(const std::string& command);

}  // namespace stockade::policies

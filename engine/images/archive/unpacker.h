#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stockade::engine {

// The half of an import that reads the archive. It runs in a sandbox, as `stockade-image --unpack`.
// It writes only in kDraft: layers/0 and so on, from the lowest layer up, then "config", and last
// "outcome". The outcome is JSON, with the image's name or else a reason and a cure.
namespace unpacker {

inline constexpr const char* kFlag = "--unpack";
inline constexpr const char* kDraft = "/draft";
// In place of a wanted image: the source is one layer, whatever files it holds.
inline constexpr const char* kOneLayer = "(layer)";

// `arguments` are the path of the source, the limit in bytes, the name of the wanted image, and "1"
// if the sandbox has only one user id.
int run(const std::vector<std::string>& arguments);

}  // namespace unpacker

}  // namespace stockade::engine

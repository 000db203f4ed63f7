#pragma once

#include <string>
#include <vector>

namespace stockade::engine {

// The half of an import that reads the archive. It runs in a sandbox, and writes only in kDraft:
// layers/DIGEST, config, and last outcome, which has a name or a reason and a cure.
namespace unpacker {

inline constexpr const char* kFlag = "--unpack";
inline constexpr const char* kDraft = "/draft";

// `arguments` are the source, the most bytes, the wanted name, and "1" if there is one id only.
int run(const std::vector<std::string>& arguments);

}  // namespace unpacker

// In a layer's tar, these stand for a deleted path, and for a directory that hides what is below.
inline constexpr std::string_view kWhiteoutPrefix = ".wh.";
inline constexpr const char* kOpaqueName = ".wh..wh..opq";

// This machine's, as images name it.
#ifdef __aarch64__
inline constexpr const char* kArchitecture = "arm64";
#else
inline constexpr const char* kArchitecture = "amd64";
#endif

}  // namespace stockade::engine

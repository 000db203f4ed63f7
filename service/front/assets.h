#pragma once

#include <string_view>

// Texts that the build embeds, since the front can open no file.
namespace stockade::service {

extern const std::string_view kOpenApiDocument;  // Made by tools/build_openapi.cc.
extern const std::string_view kConsoleScript;    // console.js

}  // namespace stockade::service

#pragma once

#include <chrono>
#include <string>

namespace stockade {

struct HttpReply {
  unsigned status;
  std::string body;
};

struct HttpPost {
  std::string url;  // http://HOST[:PORT]/PATH
  std::string json;
  std::string bearer_token;
  std::chrono::seconds patience;
};

HttpReply post(const HttpPost& request);

}  // namespace stockade

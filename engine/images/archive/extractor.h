#pragma once

#include <cstdint>
#include <string>

namespace stockade::engine {

// Unpacks tars, plain or compressed, within one allowance of bytes and entries.
class Extractor {
 public:
  Extractor(uint64_t most_bytes, bool has_one_id)
      : most_bytes_(most_bytes), has_one_id_(has_one_id) {}

  // Makes `directory`. Returns the SHA-256 of the plain tar. Some builders begin a layer's paths
  // with a slash.
  std::string extract(const std::string& archive, const std::string& directory, bool is_layer);

 private:
  void count(uint64_t bytes);

  uint64_t most_bytes_;
  bool has_one_id_;
  uint64_t bytes_ = 0;
  uint64_t entries_ = 0;
};

}  // namespace stockade::engine

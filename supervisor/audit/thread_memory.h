#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::supervisor {

// Reads the arguments of a held call from its thread's memory, which other threads may be changing.
// A failed read throws an Error with the errno that the call should fail with, or with EPERM if the
// supervisor may not read that process.
class ThreadMemory {
 public:
  explicit ThreadMemory(pid_t thread) : thread_(thread) {}

  bool is_readable() const;
  std::string bytes(uint64_t address, size_t size);
  std::string text(uint64_t address, size_t longest);
  std::vector<std::string> arguments(uint64_t address);

 private:
  std::string_view rest_of_page(uint64_t address);

  pid_t thread_;
  std::map<uint64_t, std::string> pages_;
};

}  // namespace stockade::supervisor

#include "supervisor/audit/thread_memory.h"

#include <sys/uio.h>

#include <cstring>

#include "base/error.h"

namespace stockade::supervisor {
namespace {

constexpr uint64_t kPage = 4096;               // The smallest on any supported architecture.
constexpr size_t kLongestArguments = 6 << 20;  // execve fails with E2BIG above this.

}  // namespace

bool ThreadMemory::is_readable() const {
  char byte = 0;
  const iovec ours{&byte, 1};
  const iovec nowhere{nullptr, 1};
  return process_vm_readv(thread_, &ours, 1, &nowhere, 1, 0) >= 0 || errno != EPERM;
}

std::string_view ThreadMemory::rest_of_page(uint64_t address) {
  constexpr size_t kMostKept = 16;
  const uint64_t start = address - (address % kPage);
  if (!pages_.contains(start)) {
    if (pages_.size() == kMostKept) pages_.clear();
    std::string page(kPage, '\0');
    const iovec ours{page.data(), kPage};
    const iovec theirs{reinterpret_cast<void*>(start), kPage};  // NOLINT(performance-no-int-to-ptr)
    check(process_vm_readv(thread_, &ours, 1, &theirs, 1, 0), "read a call's arguments");
    pages_[start] = std::move(page);
  }
  return std::string_view(pages_[start]).substr(address - start);
}

std::string ThreadMemory::bytes(uint64_t address, size_t size) {
  std::string read;
  while (read.size() < size)
    read += rest_of_page(address + read.size()).substr(0, size - read.size());
  return read;
}

std::string ThreadMemory::text(uint64_t address, size_t longest) {
  for (std::string read; read.size() < longest;) {
    const std::string_view more = rest_of_page(address + read.size());
    const size_t end = more.find('\0');
    read += more.substr(0, end);
    if (end != std::string_view::npos) return read;
  }
  throw Error::from_errno(longest == kLongestArguments ? E2BIG : ENAMETOOLONG,
                          "read a call's arguments");
}

std::vector<std::string> ThreadMemory::arguments(uint64_t address) {
  std::vector<std::string> words;
  for (size_t size = 0; address != 0; address += sizeof address) {
    uint64_t word = 0;
    std::memcpy(&word, bytes(address, sizeof word).data(), sizeof word);
    if (word == 0) break;
    size += sizeof word + words.emplace_back(text(word, kLongestArguments)).size();
    if (size > kLongestArguments) throw Error::from_errno(E2BIG, "read a call's arguments");
  }
  return words;
}

}  // namespace stockade::supervisor

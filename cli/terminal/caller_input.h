#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/os/fd.h"

namespace stockade::cli {

// The caller's stdin, whose bytes can be looked at before they are used up. A pipe, a stream socket
// or a file keeps every byte that is not taken. Anything else, such as a terminal, must be read to
// be seen, and this object then holds the bytes.
class CallerInput {
 public:
  static constexpr size_t kLargestPeek = 256 << 10;
  // Kept for reuse, since fresh memory for each piece costs more than the copying.
  using Buffer = std::array<char, kLargestPeek>;

  CallerInput();

  bool keeps_untaken() const { return kind_ != Kind::kOther; }
  // Whether peek() would return at once.
  bool is_ready() const;
  // Returns up to `most` of the next bytes, which last until the next take() or peek(). The view is
  // empty at the end of the input. Returns nothing if no byte has come yet.
  std::optional<std::string_view> peek(size_t most);
  // Uses up `bytes`, which are the start of what peek() last returned.
  void take(std::string_view bytes);
  // What was read from the caller and has not been taken.
  const std::string& held() const { return held_; }

 private:
  enum class Kind : uint8_t { kPipe, kSocket, kFile, kOther };

  static Kind kind_of_stdin();
  void read_copies(std::span<char> room) const;
  ssize_t copy_next(std::span<char> room);

  Kind kind_;
  Pipe copies_;  // What tee(2) and splice(2) write to.
  bool has_grown_ = false;
  std::unique_ptr<Buffer> peeked_ = std::make_unique_for_overwrite<Buffer>();
  std::unique_ptr<Buffer> taken_ = std::make_unique_for_overwrite<Buffer>();
  std::string held_;
};

}  // namespace stockade::cli

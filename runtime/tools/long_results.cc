#include "runtime/tools/long_results.h"

#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stockade::runtime {

void LongResults::shorten(ToolResult& result, const std::string& handle) {
  constexpr size_t kRoomForNotes = 200;
  std::string& text = result.text;
  if (text.size() <= longest_ + kRoomForNotes) return;
  std::string where = format("read_result has them, under the handle {}", handle);
  try {
    if (!file_) file_ = open_at(AT_FDCWD, "/tmp", O_TMPFILE | O_EXCL | O_RDWR, 0);
    check(lseek(file_.get(), size_, SEEK_SET), "seek");
    write_all(file_.get(), text);
    kept_[handle] = {std::exchange(size_, size_ + std::ssize(text)), text.size(), result.source};
  } catch (const Error& error) {
    where = error.what();
  }
  const size_t half = longest_ / 2;
  text = as_utf8(format("{}\n[{} bytes left out, from offset {}: {}]\n{}", text.substr(0, half),
                        text.size() - (2 * half), half, where, text.substr(text.size() - half)));
}

Tool LongResults::tool() const {
  const auto read_part = [this](const Value& arguments, const std::string&) {
    const auto found = kept_.find(arguments["handle"].text());
    if (found == kept_.end())
      throw Error("there is no such handle; those of an earlier run are gone");
    const auto& [start, size, source] = found->second;
    const size_t offset = std::min(arguments["offset"].maybe<size_t>().value_or(0), size);
    std::string text(std::min(longest_, size - offset), '\0');
    check(pread(file_.get(), text.data(), text.size(), start + static_cast<off_t>(offset)),
          "read a result");
    return ToolResult{
        format("{}\n[bytes {} to {} of {}]", text, offset, offset + text.size(), size), source};
  };
  return {"read_result", "Returns a part of a result that was too long.",
          parameters({{"handle", "string", "As the result gave it."},
                      {"offset?", "integer", "In bytes."}}),
          read_part, false};
}

}  // namespace stockade::runtime

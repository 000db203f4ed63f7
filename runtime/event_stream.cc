#include "runtime/event_stream.h"

#include <utility>

#include "base/text.h"

namespace stockade::runtime {

void EventStream::add(std::string_view bytes, const std::function<void(const std::string&)>& take) {
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;
       bytes.remove_prefix(end + 1)) {
    std::string line = std::exchange(line_, {}).append(bytes.substr(0, end));
    if (line.ends_with('\r')) line.pop_back();
    if (line.starts_with("data:")) data_ += line.substr(5) + '\n';
    if (!line.empty()) continue;
    if (const std::string data = std::exchange(data_, {}); !trim(data).empty())
      take(std::string(trim(data)));
  }
  line_ += bytes;
}

}  // namespace stockade::runtime

#include "base/http/events.h"

#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace stockade::http {

void EventSplitter::add(std::string_view bytes,
                        const std::function<void(const std::string&)>& take) {
  for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    unfinished_ += bytes.substr(0, end + 1);
    bytes.remove_prefix(end + 1);
    const std::string_view line = std::string_view(unfinished_).substr(line_start_);
    const bool is_blank = line == "\n" || line == "\r\n";
    line_start_ = is_blank ? 0 : unfinished_.size();
    if (is_blank) take(std::exchange(unfinished_, {}));
  }
  unfinished_ += bytes;
}

void EventSplitter::add_for_data(std::string_view bytes,
                                 const std::function<void(const std::string&)>& take) {
  add(bytes, [&](const std::string& event) {
    if (const std::string data = event_data(event); !data.empty()) take(data);
  });
}

std::string event_data(std::string_view event) {
  constexpr std::string_view kPrefix = "data:";
  std::string data;
  for (std::string_view line : split(event, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.starts_with(kPrefix)) data.append(line.substr(kPrefix.size())).push_back('\n');
  }
  return std::string(trim(data));
}

std::optional<std::string> event_field(std::string_view event, std::string_view name) {
  std::optional<std::string> value;
  for (const std::string_view line : split(event, '\n')) {
    if (line.starts_with(format("{}:", name))) value = trim(line.substr(name.size() + 1));
  }
  return value;
}

std::string event_text(std::string_view name, std::string_view data, std::string_view id) {
  std::string text;
  if (!id.empty()) text += format("id: {}\n", id);
  if (!name.empty()) text += format("event: {}\n", name);
  return text + format("data: {}\n\n", data);
}

}  // namespace stockade::http

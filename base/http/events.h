#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Server-sent events (text/event-stream), in which a blank line ends each event.
namespace stockade::http {

// Cuts a stream that arrives in any pieces into events.
class EventSplitter {
 public:
  // Calls `take` with each event that `bytes` completes, byte for byte, its blank line included.
  void add(std::string_view bytes, const std::function<void(const std::string&)>& take);
  // The same, but `take` gets event_data(), and is not called for an event that has no data.
  void add_for_data(std::string_view bytes, const std::function<void(const std::string&)>& take);

  // The bytes since the last whole event. The caller must bound their size.
  const std::string& unfinished() const { return unfinished_; }

 private:
  std::string unfinished_;
  size_t line_start_ = 0;
};

// Returns the event's "data:" lines, joined with newlines, with no white space at either end.
std::string event_data(std::string_view event);

// Returns the value of the event's last line with this name, such as "id", if it has one.
std::optional<std::string> event_field(std::string_view event, std::string_view name);

// Returns one event as it is sent. An empty name or id is left out. No argument may hold a newline.
std::string event_text(std::string_view name, std::string_view data, std::string_view id = {});

}  // namespace stockade::http

#include "base/http/message.h"

#include <strings.h>

#include <algorithm>

#include "base/text.h"

namespace stockade::http {

bool Header::is(std::string_view other_name) const {
  return name.size() == other_name.size() &&
         strncasecmp(name.c_str(), std::string(other_name).c_str(), name.size()) == 0;
}

size_t Head::count(std::string_view name) const {
  return std::ranges::count_if(headers, [&](const Header& header) { return header.is(name); });
}

std::string Head::first(std::string_view name) const {
  for (const Header& header : headers) {
    if (header.is(name)) return header.value;
  }
  return "";
}

std::string Head::operator[](std::string_view name) const {
  std::vector<std::string_view> values;
  for (const Header& header : headers) {
    if (header.is(name)) values.push_back(header.value);
  }
  return join(values, ", ");
}

bool Head::is_event_stream() const {
  return lower_case(first("Content-Type")).starts_with("text/event-stream");
}

void Head::remove(std::string_view name) {
  std::erase_if(headers, [&](const Header& header) { return header.is(name); });
}

void Head::set(std::string name, std::string value) {
  remove(name);
  headers.push_back({std::move(name), std::move(value)});
}

}  // namespace stockade::http

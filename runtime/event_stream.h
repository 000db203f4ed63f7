#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace stockade::runtime {

// Finds the data of each server-sent event.
class EventStream {
 public:
  void add(std::string_view bytes, const std::function<void(const std::string&)>& take);

 private:
  std::string line_;
  std::string data_;
};

}  // namespace stockade::runtime

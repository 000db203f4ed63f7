#pragma once

#include <string>

namespace stockade::lab {

// A line at the foot of stderr, if that is a terminal. It is gone when this is.
class ProgressBar {
 public:
  ProgressBar(std::string title, size_t total, bool quiet);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(size_t done, size_t passed, double cost) const;

 private:
  std::string title_;
  size_t total_;
  bool is_shown_;
};

}  // namespace stockade::lab

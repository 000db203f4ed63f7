#pragma once

#include <string>

namespace stockade::lab {

// A line of progress on stderr, shown only if stderr is a terminal. The destructor erases the line.
class ProgressBar {
 public:
  ProgressBar(std::string title, size_t total, bool quiet);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(size_t done, size_t passed, const std::string& cost) const;

 private:
  std::string title_;
  size_t total_;
  bool is_shown_;
};

}  // namespace stockade::lab

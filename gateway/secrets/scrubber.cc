#include "gateway/secrets/scrubber.h"

#include <algorithm>
#include <utility>

namespace stockade::gateway {
namespace {

size_t longest_opening(std::string_view text, const std::vector<std::string>& secrets) {
  size_t longest = 0;
  for (const std::string& secret : secrets) {
    for (size_t size = std::min(text.size(), secret.size() - 1); size > longest; --size) {
      if (text.ends_with(std::string_view(secret).substr(0, size))) longest = size;
    }
  }
  return longest;
}

}  // namespace

std::string Scrubber::whole(std::string text) const {
  std::vector<std::pair<size_t, size_t>> found;
  for (const std::string& secret : secrets_) {
    for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1))
      found.emplace_back(at, secret.size());
  }
  for (const auto& [at, size] : found) text.replace(at, size, size, '*');
  return text;
}

std::string Scrubber::pass(std::string bytes) {
  if (is_idle()) return bytes;
  const std::string window = tail_ + bytes;
  std::string out = whole(window).substr(tail_.size() - held_.size());
  for (size_t i = 0; i < held_.size(); ++i) {
    if (held_[i] == '*') out[i] = '*';
  }
  tail_ = window.substr(window.size() - longest_opening(window, secrets_));
  const size_t hold = tail_.size() > most_unheld_ ? std::min(tail_.size(), out.size()) : 0;
  held_ = out.substr(out.size() - hold);
  out.resize(out.size() - hold);
  return out;
}

std::string Scrubber::finish() {
  tail_.clear();
  return std::exchange(held_, {});
}

}  // namespace stockade::gateway

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/format.h"

namespace stockade::engine {

// Markup. Text becomes some only by being escaped, so nothing that a task chose can be a tag.
class Html {
 public:
  Html() = default;
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}

  // `pattern` is a literal, with {} for each part.
  template <size_t N, typename... Parts>
  static Html of(const char (&pattern)[N], const Parts&... parts) {
    Html made;
    made.markup_ = format_packed(pattern, fmt::make_format_args(Html(parts).markup()...));
    return made;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

 private:
  std::string markup_;
};

// With the style, and a policy under which no script runs and nothing is fetched.
std::string whole_page(const Html& page);

// A browser lays out only what is unfolded, so a long list has its later rows in closed groups.
Html folded(const std::vector<Html>& rows, size_t shown);

}  // namespace stockade::engine

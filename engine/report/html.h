#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/format.h"

namespace stockade::engine {

// A piece of HTML. Text is always escaped on the way in, so nothing that a task chose can become a
// tag.
class Html {
 public:
  Html() = default;
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}

  // `pattern` is literal markup, with {} for each part. A part is Html, or text to be escaped.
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

// Adds the style sheet, and a content security policy under which no script runs and nothing is
// fetched.
std::string whole_page(const Html& page);

// Shows the first `shown` rows, and puts the rest in closed groups. A browser lays out only what is
// unfolded, so a long list stays fast.
Html folded(const std::vector<Html>& rows, size_t shown);

}  // namespace stockade::engine

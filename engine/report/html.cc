#include "engine/report/html.h"

#include <algorithm>

#include "base/text.h"
#include "engine/report/style.h"

namespace stockade::engine {

Html::Html(std::string_view text) {
  for (const char c : printable(text)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos) {
      markup_ += c;
    } else {
      markup_ += format("&#{};", static_cast<int>(c));
    }
  }
}

std::string whole_page(const Html& page) {
  return format(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta "
      "name=viewport content='width=device-width'>\n"
      "<meta http-equiv=Content-Security-Policy content=\"default-src "
      "'none'; style-src 'unsafe-inline'\">\n<style>{}</style>\n{}",
      kReportStyle, page.markup());
}

Html folded(const std::vector<Html>& rows, size_t shown) {
  constexpr size_t kGroup = 1000;
  Html all;
  for (size_t index = 0; index < std::min(shown, rows.size()); ++index) all += rows[index];
  for (size_t first = shown; first < rows.size(); first += kGroup) {
    const size_t end = std::min(first + kGroup, rows.size());
    Html group;
    for (size_t index = first; index < end; ++index) group += rows[index];
    all += Html::of("<details class=more><summary>{}</summary>{}</details>",
                    format("{} to {} of {}", first + 1, end, rows.size()), group);
  }
  return all;
}

}  // namespace stockade::engine

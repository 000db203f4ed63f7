#include "engine/images/dockerfile/expansion.h"

#include <fnmatch.h>

#include <cctype>

#include "base/error.h"

namespace stockade::engine {
namespace {

constexpr size_t kLongestWord = 1 << 20;

bool fits_pattern(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string without_affix(const std::string& value, const std::string& pattern, bool is_prefix,
                          bool is_longest) {
  for (size_t step = 0; step <= value.size(); ++step) {
    const size_t length = is_longest ? value.size() - step : step;
    if (fits_pattern(pattern,
                     is_prefix ? value.substr(0, length) : value.substr(value.size() - length)))
      return is_prefix ? value.substr(length) : value.substr(0, value.size() - length);
  }
  return value;
}

std::string with_replacement(const std::string& value, const std::string& pattern,
                             const std::string& text, bool is_all) {
  std::string made;
  for (size_t at = 0; at < value.size() && made.size() <= kLongestWord;) {
    size_t length = fits_pattern(pattern + "*", value.substr(at)) ? value.size() - at : 0;
    while (length > 0 && !fits_pattern(pattern, value.substr(at, length))) --length;
    made += length > 0 ? text : value.substr(at, 1);
    at += std::max<size_t>(length, 1);
    if (length > 0 && !is_all) return made + value.substr(at);
  }
  return made;
}

class WordExpander {
 public:
  WordExpander(std::string_view word, const BuildVariables& variables, char escape,
               bool keeps_quotes)
      : rest_(word), variables_(variables), escape_(escape), keeps_quotes_(keeps_quotes) {}

  // Reads up to `stop`, or with 0 to the end. A pattern keeps its escapes.
  std::string until(char stop, bool is_pattern = false) {
    constexpr int kDeepest = 32;
    if (++depth_ > kDeepest) throw Error("variables are nested too deeply", "nest fewer");
    std::string made;
    while (!rest_.empty() && rest_[0] != stop && !(stop == '/' && rest_[0] == '}')) {
      const char c = take();
      if (c == '$') {
        made += variable();
      } else if (c == escape_) {
        const bool is_kept =
            is_pattern || (keeps_quotes_ && !rest_.starts_with('$') && !rest_.starts_with(c));
        if (is_kept) made += c;
        if (!rest_.empty()) made += take();
      } else if ((c == '\'' || c == '"') && !keeps_quotes_) {
        made += quoted(c);
      } else {
        made += c;
      }
      check_length(made);
    }
    if (stop != 0 && rest_.empty()) throw Error("a ${ has no }", "close it");
    skip(stop);
    --depth_;
    return made;
  }

 private:
  static void check_length(const std::string& made) {
    if (made.size() > kLongestWord) throw Error("a word expands to more than 1MiB", "shorten it");
  }

  char take() {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  bool skip(char c) { return rest_.starts_with(c) && take() == c; }

  std::string quoted(char quote) {
    std::string made;
    while (!skip(quote)) {
      if (rest_.empty()) throw Error(format("a {} is not closed", quote), "close it, or escape it");
      const char c = take();
      if (quote == '"' && c == '$') {
        made += variable();
      } else if (quote == '"' && c == escape_ &&
                 (rest_.starts_with('"') || rest_.starts_with('$') || rest_.starts_with(c))) {
        made += take();
      } else {
        made += c;
      }
      check_length(made);
    }
    return made;
  }

  std::string name() {
    std::string made;
    while (!rest_.empty() &&
           (std::isalnum(static_cast<unsigned char>(rest_[0])) || rest_[0] == '_'))
      made += take();
    return made;
  }

  std::string variable() {
    const bool has_braces = skip('{');
    const std::string key = name();
    if (key.empty() && !has_braces) return "$";
    const auto found = variables_.find(key);
    std::string value = found == variables_.end() ? "" : found->second;
    if (!has_braces || (!key.empty() && skip('}'))) return value;
    const bool counts_empty = skip(':');
    const bool is_set = counts_empty ? !value.empty() : found != variables_.end();
    const char modifier = rest_.empty() || key.empty() ? '\0' : take();
    if (modifier == '-' || modifier == '+' || modifier == '?') {
      std::string other = until('}');
      if (modifier == '?' && !is_set)
        throw Error(format("{} is not set: {}", key, other),
                    format("give --build-arg {}=VALUE", key));
      return modifier == '+' ? (is_set ? other : "") : is_set ? value : other;
    }
    if (counts_empty || (modifier != '#' && modifier != '%' && modifier != '/'))
      throw Error(format("${{{} is followed by no known modifier", key), "use :- :+ :? # % or /");
    constexpr size_t kLongestMatched = 4096;  // Matching takes the square of it.
    if (value.size() > kLongestMatched)
      throw Error(format("{} is too long to match a pattern in", key), "shorten it");
    const bool is_doubled = skip(modifier);
    if (modifier != '/') return without_affix(value, until('}', true), modifier == '#', is_doubled);
    const std::string pattern = until('/', true);
    return with_replacement(value, pattern, until('}'), is_doubled);
  }

  std::string_view rest_;
  const BuildVariables& variables_;
  char escape_;
  bool keeps_quotes_;
  int depth_ = 0;
};

}  // namespace

std::string expand_word(std::string_view word, const BuildVariables& variables, char escape,
                        bool keeps_quotes) {
  return WordExpander(word, variables, escape, keeps_quotes).until(0);
}

}  // namespace stockade::engine

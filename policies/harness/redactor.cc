#include "policies/harness/redactor.h"

#include <re2/re2.h>

#include "base/error.h"
#include "base/glob.h"
#include "base/os/fd.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/secret_shapes.h"

namespace stockade::policies {

Redactor::Redactor(const Value& settings) : paths_(settings["paths"].texts()) {
  for (const std::string& pattern : settings["patterns"].texts())
    patterns_.push_back(std::make_unique<RE2>(pattern));
  if (settings["secrets"].flag()) {
    patterns_.push_back(
        std::make_unique<RE2>("(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)"));
    patterns_.push_back(std::make_unique<RE2>(secret_pattern(), RE2::Latin1));
  }
  std::vector<std::string> quoted;
  for (const std::string& key : settings["keys"].texts()) {
    keys_.insert(lower_case(key));
    quoted.push_back(RE2::QuoteMeta(key));
  }
  // KEY=VALUE, KEY: VALUE, and the same within JSON or within a string of it.
  if (!quoted.empty())
    keyed_ = std::make_unique<RE2>(format(
        R"re((?i)((?:^|[^a-z0-9])(?:{})\\?["']?[ \t]*[:=][ \t]*)(?:(\\")(?:[^\\]|\\[^"])*\\"|(")(?:[^"\\]|\\.)*"|(')[^']*'|(?:bearer |basic )?[^\s,;&}}"']+))re",
        join(quoted, "|")));
}

Redactor::~Redactor() = default;

void Redactor::learn_files(const std::string& directory) {
  constexpr size_t kShortest = 8;
  constexpr size_t kMostLines = 10'000;
  if (paths_.empty()) return;
  for (const auto& [name, status] :
       find_matches(open_at(AT_FDCWD, directory, O_PATH).get(), paths_)) {
    const std::string path = real_path(join_path(directory, name));
    if (path.empty() || !S_ISREG(status_at(AT_FDCWD, path).value().st_mode)) continue;
    files_.insert(path);
    const std::string bytes = read_file(AT_FDCWD, path);
    for (const std::string_view line : split(bytes, '\n')) {
      std::string_view value = trim(line.substr(line.find_first_of("=:") + 1));
      if (value.size() > 2 && (value[0] == '"' || value[0] == '\''))
        value = value.substr(1, value.rfind(value[0]) - 1);
      for (const std::string_view literal : {trim(line), value}) {
        if (literal.size() >= kShortest) literals_.emplace(literal);
      }
    }
    if (literals_.size() > 2 * kMostLines)
      throw Error(format("redact.paths: the files have more than {} lines", kMostLines),
                  "hide them instead");
  }
}

std::string Redactor::text(std::string plain) const {
  for (const std::string& literal : literals_) {
    for (size_t at = 0; (at = plain.find(literal, at)) != std::string::npos;
         at += std::string_view(kMark).size())
      plain.replace(at, literal.size(), kMark);
  }
  for (const auto& pattern : patterns_) RE2::GlobalReplace(&plain, *pattern, kMark);
  if (keyed_) RE2::GlobalReplace(&plain, *keyed_, format(R"(\1\2\3\4{}\2\3\4)", kMark));
  return plain;
}

Value Redactor::value(const Value& plain, std::string_view spared_keys) const {
  if (plain.is<std::string>()) return text(plain.text());
  if (plain.is<Value::Array>()) {
    Value items = Value::Array{};
    for (const Value& item : plain.items()) items.push(value(item, spared_keys));
    return items;
  }
  if (!plain.is<Object>()) return plain;
  Value table = Object{};
  for (const auto& [key, member] : plain.members())
    table.add(key, is_among(key, spared_keys) ? member
                   : keys_.contains(lower_case(key)) && !member.is<Object>()
                       ? Value(kMark)
                       : value(member, spared_keys));
  return table;
}

}  // namespace stockade::policies

#include "base/json.h"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace stockade {
namespace {

// Builds a Value from RapidJSON's events. RapidJSON dictates the names of the methods.
class Builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  Builder(const rapidjson::MemoryStream& stream, bool keeps_digits)
      : stream_(stream), keeps_digits_(keeps_digits) {}

  bool Null() { return add({}); }
  bool Bool(bool flag) { return add(flag); }
  // RapidJSON 1.1's own conversion is undefined at the edges: it takes 0e89 for 2.5e89.
  bool RawNumber(const char* text, unsigned size, bool) {
    if (const auto whole = parse_number<int64_t>({text, size})) return add(*whole);
    if (keeps_digits_ && !std::strpbrk(text, ".eE")) return add(text);
    const double number = std::strtod(text, nullptr);
    if (std::isfinite(number)) return add(number);
    objection = "a number is too large";
    return false;
  }
  bool String(const char* text, unsigned size, bool) { return add(std::string(text, size)); }
  bool StartObject() { return open(Object{}); }
  bool StartArray() { return open(Value::Array{}); }
  bool EndObject(unsigned) { return close(); }
  bool EndArray(unsigned) { return close(); }
  bool Key(const char* text, unsigned size, bool) {
    Level& level = levels_.back();
    level.key.assign(text, size);
    if (level.keys.insert(level.key).second) return true;
    objection = format("the key \"{}\" appears twice", level.key);
    return false;
  }
  // NOLINTEND(readability-identifier-naming)

  int line_at(size_t offset) {
    const std::string_view read(stream_.begin_, offset);
    for (size_t at = read.find('\n', counted_); at != std::string_view::npos;
         at = read.find('\n', at + 1))
      ++line_;
    counted_ = std::max(counted_, offset);
    return line_;
  }

  Value document;
  std::string objection;

 private:
  struct Level {
    Value container;
    std::string key;
    std::set<std::string> keys;
  };

  bool open(Value container) {
    container.set_line(line_at(stream_.Tell()));
    levels_.push_back({std::move(container), {}, {}});
    if (levels_.size() <= kMaxDocumentDepth) return true;
    objection = format("nested more than {} deep", kMaxDocumentDepth);
    return false;
  }

  bool close() {
    Value container = std::move(levels_.back().container);
    levels_.pop_back();
    return add(std::move(container));
  }

  bool add(Value value) {
    if (value.line() == 0) value.set_line(line_at(stream_.Tell()));
    if (levels_.empty()) {
      document = std::move(value);
    } else if (Level& level = levels_.back(); level.container.is<Object>()) {
      level.container.add(std::move(level.key), std::move(value));
    } else {
      level.container.push(std::move(value));
    }
    return true;
  }

  const rapidjson::MemoryStream& stream_;
  bool keeps_digits_;
  std::vector<Level> levels_;
  size_t counted_ = 0;
  int line_ = 1;
};

template <unsigned Flags>
Value parse(std::string_view text, std::string_view name, bool keeps_digits = false) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  Builder builder(stream, keeps_digits);
  const rapidjson::ParseResult result =
      rapidjson::Reader().Parse < Flags | rapidjson::kParseNumbersAsStringsFlag > (stream, builder);
  // RapidJSON takes a NUL for the end of the text.
  if (result && stream.Tell() == text.size()) return std::move(builder.document);
  std::string cause = result ? "a NUL byte" : rapidjson::GetParseError_En(result.Code());
  if (!builder.objection.empty()) cause = builder.objection;
  const int line = builder.line_at(result ? stream.Tell() : result.Offset());
  throw Error(format("{}:{}: not valid JSON: {}", name, line, cause), "correct the JSON there");
}

// RapidJSON's own check goes byte by byte, and would take most of the time of a large document.
bool is_utf8(std::string_view text) {
  constexpr uint64_t kHighBits = 0x8080808080808080;
  rapidjson::MemoryStream stream(text.data(), text.size());
  struct {
    void Put(char) {}  // NOLINT(readability-identifier-naming)
  } nowhere;
  while (stream.Tell() < text.size()) {
    uint64_t eight = kHighBits;
    if (stream.Tell() + sizeof eight <= text.size()) std::memcpy(&eight, stream.src_, sizeof eight);
    if ((eight & kHighBits) == 0) {
      stream.src_ += sizeof eight;
    } else if (!rapidjson::UTF8<>::Validate(stream, nowhere)) {
      return false;
    }
  }
  return true;
}

enum class Strings : uint8_t { kUtf8, kBytes };

template <typename Writer>
class Printer {
 public:
  explicit Printer(Strings strings) : strings_(strings) {}

  std::string print(const Value& value) {
    if constexpr (requires { writer_.SetIndent(' ', 2); }) writer_.SetIndent(' ', 2);
    std::visit(*this, value.data());
    return {buffer_.GetString(), buffer_.GetSize()};
  }

  void operator()(std::monostate) { writer_.Null(); }
  void operator()(bool flag) { writer_.Bool(flag); }
  void operator()(int64_t number) { writer_.Int64(number); }
  void operator()(double number) { writer_.Double(number); }
  void operator()(const std::string& bytes) {
    const std::string text = strings_ == Strings::kUtf8 ? as_utf8(bytes) : bytes;
    writer_.String(text.data(), text.size());
  }
  void operator()(const Value::Array& items) {
    writer_.StartArray();
    for (const Value& item : items) std::visit(*this, item.data());
    writer_.EndArray();
  }
  void operator()(const Object& members) {
    writer_.StartObject();
    for (const auto& [key, value] : members) {
      (*this)(key);
      std::visit(*this, value.data());
      if (strings_ == Strings::kUtf8 && is_lossy(value)) {
        (*this)(key + "_base64");
        std::visit(*this, in_base64(value).data());
      }
    }
    writer_.EndObject();
  }

 private:
  static bool is_lossy(const Value& value) {
    if (value.is<Value::Array>()) return std::ranges::any_of(value.items(), is_lossy);
    return value.is<std::string>() && as_utf8(value.text()) != value.text();
  }

  static Value in_base64(const Value& value) {
    if (!value.is<Value::Array>()) return value.is<std::string>() ? base64(value.text()) : value;
    Value items = Value::Array{};
    for (const Value& item : value.items()) items.push(in_base64(item));
    return items;
  }

  Strings strings_;
  rapidjson::StringBuffer buffer_;
  Writer writer_{buffer_};
};

using Compact = Printer<rapidjson::Writer<rapidjson::StringBuffer>>;
using Indented = Printer<rapidjson::PrettyWriter<rapidjson::StringBuffer>>;

}  // namespace

Value parse_json(std::string_view text, std::string_view name) {
  if (is_utf8(text)) return parse<rapidjson::kParseNoFlags>(text, name);
  return parse<rapidjson::kParseValidateEncodingFlag>(text, name);  // This finds the line.
}

Value parse_json_keeping_digits(std::string_view text, std::string_view name) {
  return parse<rapidjson::kParseValidateEncodingFlag>(text, name, true);
}

Value parse_lenient_json(std::string_view text, std::string_view name) {
  return parse < rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag > (text, name);
}

Value parse_byte_json(std::string_view text) {
  return parse<rapidjson::kParseNoFlags>(text, "message");
}

std::string to_json(const Value& value) {
  return Compact(Strings::kUtf8).print(value);
}

std::string to_indented_json(const Value& value) {
  return Indented(Strings::kUtf8).print(value) + "\n";
}

Value exact(const Value& table, const std::string& key) {
  const Value* encoded = table.find(key + "_base64");
  if (!encoded) return table[key];
  const auto decoded = [](const Value& text) {
    return Value(from_base64(text.text()).value_or(""));
  };
  if (!encoded->is<Value::Array>()) return decoded(*encoded);
  Value items = Value::Array{};
  for (const Value& item : encoded->items()) items.push(decoded(item));
  return items;
}

std::string to_byte_json(const Value& value) {
  return Compact(Strings::kBytes).print(value);
}

}  // namespace stockade

#include "engine/groups/yaml.h"

#include <yaml.h>

#include <map>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

std::string yaml_text(const yaml_char_t* text) {
  return text ? reinterpret_cast<const char*>(text) : "";
}

class YamlReader {
 public:
  YamlReader(const std::string& text, const std::string& name) : name_(name) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size());
  }
  YamlReader(const YamlReader&) = delete;
  YamlReader& operator=(const YamlReader&) = delete;
  ~YamlReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  Value run() {
    next();
    Value document;
    while (next() == YAML_DOCUMENT_START_EVENT) {
      next();
      Value one = value(0);
      if (!one.is_null() && !document.is_null())
        throw failure("there is a second document", "give it a file of its own");
      if (!one.is_null()) document = std::move(one);
      next();
    }
    return document;
  }

 private:
  struct Anchored {
    Value value;
    size_t weight;
    size_t height;
  };

  Error failure(const std::string& cause, std::string cure) const {
    return Error(format("{}:{}: {}", name_, event_.start_mark.line + 1, cause), std::move(cure));
  }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_)) return event_.type;
    throw Error(format("{}:{}: {}", name_, parser_.problem_mark.line + 1,
                       parser_.problem ? parser_.problem : "it is no YAML"),
                parser_.error == YAML_READER_ERROR ? "save it as UTF-8"
                                                   : "correct the YAML; indent with spaces");
  }

  void count(size_t weight, size_t depth) {
    constexpr size_t kMostValues = 200'000;
    weight_ += weight;
    deepest_ = std::max(deepest_, depth);
    if (weight_ > kMostValues || depth >= kMaxDocumentDepth / 2)
      throw failure("it has too many values, or too many levels", "use fewer aliases");
  }

  Value value(size_t depth) {
    if (event_.type == YAML_ALIAS_EVENT) {
      const auto known = anchors_.find(yaml_text(event_.data.alias.anchor));
      if (known == anchors_.end())
        throw failure("an alias has no anchor before it", "correct its name");
      count(known->second.weight, depth + known->second.height);
      return known->second.value;
    }
    const bool is_scalar = event_.type == YAML_SCALAR_EVENT;
    const bool is_list = event_.type == YAML_SEQUENCE_START_EVENT;
    const auto& data = event_.data;
    const std::string anchor = yaml_text(is_scalar ? data.scalar.anchor
                                         : is_list ? data.sequence_start.anchor
                                                   : data.mapping_start.anchor);
    const std::string tag = yaml_text(is_scalar ? data.scalar.tag
                                      : is_list ? data.sequence_start.tag
                                                : data.mapping_start.tag);
    if (!tag.empty() && tag != YAML_STR_TAG)
      throw failure(format("Stockade does not support the tag {}", tag), "take it out");
    const int line = static_cast<int>(event_.start_mark.line + 1);
    const size_t before = weight_;
    const size_t deepest_before = std::exchange(deepest_, depth);
    count(is_scalar ? 1 + (data.scalar.length / 64) : 1, depth);
    Value made = is_scalar ? scalar(!tag.empty()) : is_list ? list(depth) : table(depth);
    made.set_line(line);
    if (!anchor.empty())
      anchors_.insert_or_assign(anchor, Anchored{made, weight_ - before, deepest_ - depth});
    deepest_ = std::max(deepest_, deepest_before);
    return made;
  }

  Value scalar(bool is_text) const {
    std::string text = yaml_text(event_.data.scalar.value);
    if (text.size() != event_.data.scalar.length)
      throw failure("a value holds a NUL", "take it out");
    if (is_text || event_.data.scalar.style != YAML_PLAIN_SCALAR_STYLE) return text;
    if (text.empty() || is_among(text, "~ null Null NULL")) return {};
    if (is_among(text, "true True TRUE false False FALSE")) return lower_case(text) == "true";
    const std::optional<int64_t> number = parse_number<int64_t>(text);
    return number && std::to_string(*number) == text ? Value(*number) : Value(std::move(text));
  }

  Value list(size_t depth) {
    Value::Array items;
    while (next() != YAML_SEQUENCE_END_EVENT) items.push_back(value(depth + 1));
    return items;
  }

  Value table(size_t depth) {
    Object members;
    Value::Array merged;
    std::set<std::string> keys;
    while (next() != YAML_MAPPING_END_EVENT) {
      if (event_.type != YAML_SCALAR_EVENT)
        throw failure("a key is no plain text", "put {{ and the like in quotes");
      const std::string key = yaml_text(event_.data.scalar.value);
      count(key.size() / 64, depth);
      if (key != "<<" && !keys.insert(key).second)
        throw failure(format("the key {} is repeated", key), "keep one");
      next();
      Value item = value(depth + 1);
      if (key != "<<") {
        members.push_back({key, std::move(item)});
      } else {
        for (const Value& one : item.is<Value::Array>() ? item.items() : Value::Array{item})
          merged.push_back(one);
      }
    }
    for (const Value& other : merged) {
      if (!other.is<Object>()) throw failure("<< takes only mappings", "name the anchor of one");
      for (const Value::Member& member : other.members()) {
        if (keys.insert(member.key).second) members.push_back(member);
      }
    }
    return members;
  }

  const std::string& name_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Anchored> anchors_;
  size_t weight_ = 0;
  size_t deepest_ = 0;
};

}  // namespace

Value parse_yaml(const std::string& text, const std::string& name) {
  return YamlReader(text, name).run();
}

}  // namespace stockade::engine

#include "policies/harness/form.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/bindings.h"
#include "policies/keys.h"
#include "policies/units.h"

namespace stockade::policies {
namespace {

using Type = Form::Type;

Value default_of(const Form& form) {
  if (form.type == Type::kWords || form.type == Type::kSet || form.type == Type::kList)
    return Value::Array{};
  return form.type == Type::kTable || form.type == Type::kNamed ? Value(Object{}) : form.fallback;
}

// Tools are named after these tables, and providers refuse a dot in a tool's name.
void check_table_name(const std::string& name) {
  check_name(name);
  if (name.find('.') != std::string::npos)
    throw Error("a name here cannot have a dot", "use a dash");
}

Value canonical_words(const Form& form, const Value& value) {
  std::vector<std::string> words;
  for (const Value& word : value.items()) words.push_back(bind::c_string(word));
  for (const std::string& word : words) {
    if (form.choices.empty() || is_among(word, form.choices)) continue;
    throw Error(format("there is no \"{}\"", word),
                "choose among: " + join(split(form.choices, ' '), ", "));
  }
  return form.type == Type::kSet ? Value::list(std::set(words.begin(), words.end()))
                                 : Value::list(words);
}

Value canonical_scalar(const Form& form, const Value& value) {
  constexpr int64_t kLargest = 1'000'000'000'000;
  switch (form.type) {
    case Type::kPattern:
      check_pattern(value.text());
      return value.text();
    case Type::kChoice:
      return canonical_words(form, Value::Array{value}).items().at(0);
    case Type::kFlag:
      return value.flag();
    case Type::kCount:
      if (value.integer() < 0 || value.integer() > kLargest)
        throw Error("it is out of range", "write a whole number from 0 to 10^12");
      return value.integer();
    case Type::kNumber:
      if (!std::isfinite(value.number())) throw Error("it is no number", "write one");
      return value.number();
    case Type::kDuration:
      return parse_duration(value).value_or(Duration(kLargest)).count();
    case Type::kSize:
      return parse_size(value).value_or(kLargest);
    case Type::kWords:
    case Type::kSet:
      return canonical_words(form, value);
    case Type::kAny:
      return sorted(value);
    default:
      return bind::c_string(value);
  }
}

Value canonical_table(const Form& form, const Value& value, const Place& place) {
  Value table = Object{};
  std::vector<Field> fields;
  for (const Form& member : form.members) {
    const auto read = [&](const Value& given) {
      Value made = member.canonical(given, place / member.key);
      if (to_byte_json(made) != to_byte_json(default_of(member)))
        table.add(member.key, std::move(made));
    };
    fields.push_back({member.key, read, true});
  }
  for (const auto& [key, given] : members_at(value, place)) {
    if (is_among(lower_case(key), "key api_key apikey token secret password"))
      throw Error("a definition holds no key",
                  "give it to a provider or a credential in config.toml")
          .at((place / key).of(given));
  }
  read_table(value, place, fields);
  for (const Form& member : form.members) {
    if (member.is_required && !table.find(member.key))
      throw Error(format("it has no {}", member.key), "add that key").at(place.of(value));
  }
  return sorted(table);
}

Value completed_table(const Form& form, const Value& value) {
  Value table = Object{};
  for (const Form& member : form.members)
    table.add(member.key,
              member.completed(value.find(member.key) ? value[member.key] : default_of(member)));
  return table;
}

}  // namespace

Value Form::canonical(const Value& value, const Place& place) const {
  if (type == Type::kTable) return canonical_table(*this, value, place);
  Value made = default_of(*this);
  if (type == Type::kList) {
    if (!value.is<Value::Array>())
      throw Error("expected a list of tables", format("begin each with [[{}]]", place.path))
          .at(place.of(value));
    for (const Value& item : value.items()) made.push(canonical_table(*this, item, place));
    return made;
  }
  if (type == Type::kNamed) {
    for (const auto& [name, item] : members_at(value, place))
      made.add(name, canonical_table(*this, item, place / name));
  }
  try {
    if (type != Type::kNamed) return canonical_scalar(*this, value);
    for (const Value::Member& member : made.members()) check_table_name(member.key);
    return sorted(made);
  } catch (const Error& error) {
    throw(error.cure().empty() ? error.with_cure("give it a value of that kind") : error)
        .at(place.of(value));
  }
}

Value Form::completed(const Value& value) const {
  if (type == Type::kTable) return completed_table(*this, value);
  Value made = default_of(*this);
  if (type == Type::kList) {
    for (const Value& item : value.items()) made.push(completed_table(*this, item));
  } else if (type == Type::kNamed) {
    for (const auto& [name, item] : value.members()) made.add(name, completed_table(*this, item));
  } else {
    return value;
  }
  return made;
}

Value sorted(const Value& value) {
  if (value.is<Value::Array>()) {
    Value items = Value::Array{};
    for (const Value& item : value.items()) items.push(sorted(item));
    return items;
  }
  if (!value.is<Object>()) return value;
  Object members;
  for (const auto& [key, member] : value.members()) members.push_back({key, sorted(member)});
  std::ranges::sort(members, {}, &Value::Member::key);
  return members;
}

bool is_same(const Value& one, const Value& other) {
  return to_byte_json(sorted(one)) == to_byte_json(sorted(other));
}

void check_pattern(const std::string& pattern) {
  const RE2 compiled(pattern, RE2::Quiet);
  if (!compiled.ok())
    throw Error(format("not a regular expression: {}", compiled.error()),
                "write it in RE2's syntax");
}

}  // namespace stockade::policies

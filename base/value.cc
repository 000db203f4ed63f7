#include "base/value.h"

#include <array>

#include "base/error.h"

namespace stockade {

// These are out of line because, inlined, they would be most of every file's code.
Value::Value() = default;
Value::Value(bool flag) : data_(flag) {}
Value::Value(int64_t number) : data_(number) {}
Value::Value(double number) : data_(number) {}
Value::Value(const char* text) : data_(std::string(text)) {}
Value::Value(std::string_view text) : data_(std::string(text)) {}
Value::Value(std::string text) : data_(std::move(text)) {}
Value::Value(Array items) : data_(std::move(items)) {}
Value::Value(Object members) : data_(std::move(members)) {}
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

template <typename T>
const T& Value::expect(std::string_view wanted) const {
  if (const T* held = std::get_if<T>(&data_)) return *held;
  constexpr std::array kNames = {"nothing",  "true or false", "a whole number", "a number",
                                 "a string", "a list",        "a table"};
  throw Error(format("expected {}, found {}", wanted, kNames.at(data_.index())));
}

bool Value::flag() const {
  return expect<bool>("true or false");
}

int64_t Value::integer() const {
  return expect<int64_t>("a whole number");
}

double Value::number() const {
  return is<int64_t>() ? static_cast<double>(integer()) : expect<double>("a number");
}

const std::string& Value::text() const {
  return expect<std::string>("a string");
}

const Value::Array& Value::items() const {
  return expect<Array>("a list");
}

const Object& Value::members() const {
  return expect<Object>("a table");
}

std::vector<std::string> Value::texts() const {
  std::vector<std::string> texts;
  for (const Value& item : items()) texts.push_back(item.text());
  return texts;
}

const Value* Value::find(std::string_view key) const {
  for (const Member& member : members()) {
    if (member.key == key) return &member.value;
  }
  return nullptr;
}

const Value& Value::operator[](std::string_view key) const {
  static const Value null;
  const Value* found = find(key);
  return found ? *found : null;
}

void Value::add(std::string key, Value value) {
  std::get<Object>(data_).push_back({std::move(key), std::move(value)});
}

void Value::set(const std::string& key, Value value) {
  if (!find(key)) return add(key, std::move(value));
  for (Member& member : std::get<Object>(data_)) {
    if (member.key == key) member.value = value;
  }
}

void Value::push(Value item) {
  std::get<Array>(data_).push_back(std::move(item));
}

}  // namespace stockade

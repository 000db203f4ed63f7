#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace stockade {

// A document read from JSON or TOML, or about to be written. Strings are bytes. Asking for the
// wrong type throws an Error, so a reader needs no checks of its own.
class Value {
 public:
  struct Member;
  using Array = std::vector<Value>;
  using Object = std::vector<Member>;  // In the order written.
  using Data = std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object>;

  Value();
  Value(bool flag);
  Value(int64_t number);
  Value(std::integral auto number) : Value(static_cast<int64_t>(number)) {}
  Value(double number);
  Value(const char* text);
  Value(std::string_view text);
  Value(std::string text);
  Value(Array items);
  Value(Object members);
  template <typename T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}

  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  // Makes an array from any container.
  template <typename Range>
  static Value list(const Range& items) {
    return Array(items.begin(), items.end());
  }

  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }
  bool is_null() const { return is<std::monostate>(); }
  const Data& data() const { return data_; }

  // Each of these throws if the value has another type.
  bool flag() const;
  int64_t integer() const;
  double number() const;  // Accepts an integer too.
  const std::string& text() const;
  const Array& items() const;
  const Object& members() const;
  std::vector<std::string> texts() const;

  // Returns the integer, cast to T without a check of its range.
  template <std::integral T>
  T as() const {
    return static_cast<T>(integer());
  }

  // Like as(), but returns nothing for null.
  template <std::integral T>
  std::optional<T> maybe() const {
    return is_null() ? std::nullopt : std::optional(as<T>());
  }

  const Value* find(std::string_view key) const;  // Returns nullptr if there is no such member.
  const Value& operator[](std::string_view key) const;  // Returns a null Value in that case.
  void add(std::string key, Value value);         // Appends a member, even if the key is in use.
  void set(const std::string& key, Value value);  // Replaces the member, or adds it.
  void push(Value item);                          // Appends an item to an array.

  int line() const { return line_; }  // The line of the file that held the value, or 0.
  void set_line(int line) { line_ = line; }

 private:
  template <typename T>
  const T& expect(std::string_view wanted) const;

  Data data_;
  int line_ = 0;
};

struct Value::Member {
  std::string key;
  Value value;
};

using Object = Value::Object;

}  // namespace stockade

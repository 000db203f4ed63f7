#include "base/json_fields.h"

namespace stockade {

const Value& field_in(const Value& table, std::string_view key) {
  static const Value nothing;
  return table.is<Object>() ? table[key] : nothing;
}

std::string text_in(const Value& table, std::string_view key) {
  const Value& value = field_in(table, key);
  return value.is<std::string>() ? value.text() : "";
}

uint64_t count_in(const Value& table, std::string_view key) {
  const Value& value = field_in(table, key);
  return value.is<int64_t>() && value.integer() > 0 ? value.integer() : 0;
}

const Value::Array& items_in(const Value& table, std::string_view key) {
  static const Value::Array none;
  const Value& value = field_in(table, key);
  return value.is<Value::Array>() ? value.items() : none;
}

}  // namespace stockade

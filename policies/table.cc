#include "policies/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "policies/document.h"

namespace stockade::policies {
namespace {

std::string cure_for_unknown(const std::string& key, const std::vector<Field>& fields) {
  std::vector<std::string> keys;
  keys.reserve(fields.size());
  for (const Field& field : fields) keys.push_back(field.key);
  if (const auto meant = closest(key, keys)) return format("did you mean \"{}\"?", *meant);
  if (key.find_first_of("0123456789") == 0) return "put the name in quotes, since it has a dot";
  return format("move or remove it; the table that it falls under has only: {}", join(keys, ", "));
}

}  // namespace

Field text_field(std::string key, std::string& text) {
  return {std::move(key), [&text](const Value& value) {
            if (value.text().find('\0') != std::string::npos)
              throw Error("holds a NUL byte", "remove it");
            text = value.text();
          }};
}

std::string Place::of(const Value& value) const {
  return file.empty() ? path : place_of(value, file, path);
}

const Object& members_at(const Value& table, const Place& place) {
  if (table.is<Object>()) return table.members();
  const Error error("expected a table", "write keys with their values there");
  throw place.of(table).empty() ? error : error.at(place.of(table));
}

void read_table(const Value& table, const Place& place, const std::vector<Field>& fields) {
  for (const auto& [key, value] : members_at(table, place)) {
    const auto field = std::ranges::find(fields, key, &Field::key);
    if (field == fields.end())
      throw Error("unknown key", cure_for_unknown(key, fields)).at((place / key).of(value));
    try {
      field->read(value);
    } catch (const Error& error) {
      if (field->is_table) throw;
      const Error placed = error.at((place / key).of(value));
      throw error.cure().empty() ? placed.with_cure("give it a value of that kind") : placed;
    }
  }
}

}  // namespace stockade::policies

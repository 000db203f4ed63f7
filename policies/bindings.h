#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "policies/keys.h"

// Makes the Key::Binding of each common kind of key. `field` is a STOCKADE_FIELD, which picks the
// key's member out of a Policy. `parse` checks a written value and converts it, and `spell`
// converts it back.
namespace stockade::policies::bind {

#define STOCKADE_FIELD(member) ([](auto& policy) -> auto& { return policy.member; })

using Shape = Key::Shape;

// Returns the text. Throws if it has a NUL, at which the kernel would cut the text short.
inline std::string c_string(const Value& value) {
  if (value.text().find('\0') != std::string::npos) throw Error("holds a NUL byte", "remove it");
  return value.text();
}

inline std::string valid_name(const Value& value) {
  check_name(value.text());
  return value.text();
}

// For an optional quantity, where "none" means no limit.
template <typename Field, typename Parse, typename Spell>
Key::Binding limit(Field field, Parse parse, Spell spell) {
  return {Shape::kValue,
          [=](Policy& p, const Value& v, const std::string&) { field(p) = parse(v); },
          [=](const Policy& p) {
            const auto& amount = field(p);
            return amount ? Value(spell(*amount)) : Value("none");
          }};
}

// For an enum. `words` are the enumerators' names, in order.
template <typename Field>
Key::Binding choice(Field field, const std::vector<std::string_view>& words) {
  return {Shape::kValue,
          [=](Policy& p, const Value& v, const std::string&) {
            const auto word = std::ranges::find(words, v.text());
            if (word == words.end()) {
              throw Error(format("\"{}\" is not a choice here", v.text()),
                          format("write one of: {}", join(words, ", ")));
            }
            field(p) = static_cast<std::decay_t<decltype(field(p))>>(word - words.begin());
          },
          [=](const Policy& p) { return Value(words.at(static_cast<size_t>(field(p)))); }};
}

template <typename Field>
Key::Binding text(Field field, std::string (*parse)(const Value&)) {
  return {Shape::kValue,
          [=](Policy& p, const Value& v, const std::string&) { field(p) = parse(v); },
          [=](const Policy& p) { return Value(field(p)); }};
}

template <typename Field>
Key::Binding flag(Field field) {
  return {Shape::kSwitch,
          [=](Policy& p, const Value& v, const std::string&) { field(p) = v.flag(); },
          [=](const Policy& p) { return Value(field(p)); }};
}

// For a set of strings.
template <typename Field>
Key::Binding names(Field field, std::string (*parse)(const Value&)) {
  return {Shape::kList,
          [=](Policy& p, const Value& v, const std::string&) { field(p).insert(parse(v)); },
          [=](const Policy& p) { return Value::list(field(p)); }};
}

// For a map from names to values that are written as strings.
template <typename Field, typename ParseName, typename Parse, typename Spell>
Key::Binding table(Field field, ParseName parse_name, Parse parse, Spell spell) {
  return {
      Shape::kTable,
      [=](Policy& p, const Value& v, const std::string&) {
        std::map<std::string, std::string> given;
        for (const Value::Member& member : v.members()) {
          if (!member.value.is<std::string>())
            throw Error(format("the value of {} is not a string", member.key),
                        "put it in quotes, and a name with dots too");
          const auto [entry, is_new] = given.emplace(parse_name(member.key), member.value.text());
          if (entry->second != member.value.text())
            throw Error(format("{} is given twice, in two spellings", entry->first), "keep one");
          field(p)[entry->first] = parse(member.value);
        }
      },
      [=](const Policy& p) {
        Value members = Object{};
        for (const auto& [name, value] : field(p)) members.add(name, std::invoke(spell, value));
        return members;
      }};
}

// Returns the keys that concern the gateway. network/keys.cc defines them.
std::vector<Key> network_keys();

}  // namespace stockade::policies::bind

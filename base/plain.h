#pragma once

#include <boost/pfr/core.hpp>
#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/value.h"

// to_plain() and from_plain() convert a struct to a list of all its fields and back, so that no
// field can be forgotten. The list changes whenever the struct does. Use it for messages between
// the programs of one build, and never store it.
//
// A field may be a number, an enum, a string, a Value, an optional, a container, another such
// struct, or a type with its own to_value() and from().
namespace stockade {
namespace plain {

template <typename T>
concept HasOwnForm = requires(const T& thing) {
  { T::from(thing.to_value()) } -> std::same_as<T>;
};
template <typename T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <typename T>
concept Table = std::same_as<T, std::map<std::string, typename T::mapped_type>>;

// Visits the items of a container, or the fields of a struct.
void for_each(auto& whole, const auto& visit) {
  if constexpr (std::ranges::range<decltype(whole)>) {
    for (auto& item : whole) visit(item);
  } else {
    boost::pfr::for_each_field(whole, visit);
  }
}

size_t count_of(const auto& whole) {
  size_t count = 0;
  for_each(whole, [&](const auto&) { ++count; });
  return count;
}

}  // namespace plain

template <typename T>
Value to_plain(const T& thing) {
  if constexpr (plain::Optional<T>) {
    return thing ? to_plain(*thing) : Value();
  } else if constexpr (std::is_constructible_v<Value, T>) {
    return thing;
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<int>(thing);
  } else if constexpr (std::same_as<T, std::chrono::milliseconds>) {
    return thing.count();
  } else if constexpr (plain::HasOwnForm<T>) {
    return thing.to_value();
  } else if constexpr (plain::Table<T>) {
    Object members;
    for (const auto& [name, item] : thing) members.push_back({name, to_plain(item)});
    return members;
  } else if constexpr (requires { typename T::mapped_type; }) {
    Value::Array pairs;
    for (const auto& [key, item] : thing)
      pairs.emplace_back(Value::Array{to_plain(key), to_plain(item)});
    return pairs;
  } else {
    Value::Array items;
    plain::for_each(thing, [&](const auto& part) { items.push_back(to_plain(part)); });
    return items;
  }
}

// Throws if `value` does not have the shape of T.
template <typename T>
T from_plain(const Value& value) {
  T made{};
  if constexpr (plain::Optional<T>) {
    if (!value.is_null()) made = from_plain<typename T::value_type>(value);
  } else if constexpr (std::same_as<T, Value>) {
    made = value;
  } else if constexpr (std::same_as<T, std::string>) {
    made = value.text();
  } else if constexpr (std::same_as<T, bool>) {
    made = value.flag();
  } else if constexpr (std::floating_point<T>) {
    made = value.number();
  } else if constexpr (std::is_scalar_v<T> || std::same_as<T, std::chrono::milliseconds>) {
    made = static_cast<T>(value.integer());
  } else if constexpr (plain::HasOwnForm<T>) {
    made = T::from(value);
  } else if constexpr (plain::Table<T>) {
    for (const auto& [name, item] : value.members())
      made[name] = from_plain<typename T::mapped_type>(item);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const Value& pair : value.items())
      made.emplace(from_plain<typename T::key_type>(pair.items().at(0)),
                   from_plain<typename T::mapped_type>(pair.items().at(1)));
  } else if constexpr (requires { made.clear(); }) {
    for (const Value& item : value.items())
      made.insert(made.end(), from_plain<typename T::value_type>(item));
  } else {
    if (!value.is<Value::Array>() || value.items().size() != plain::count_of(made))
      throw Error("a message came from another build of Stockade",
                  "restart the service after an upgrade");
    auto item = value.items().begin();
    plain::for_each(made, [&]<typename Part>(Part& part) { part = from_plain<Part>(*item++); });
  }
  return made;
}

}  // namespace stockade

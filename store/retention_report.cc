#include <algorithm>

#include "base/plain.h"
#include "store/retention.h"

namespace stockade::store {

void RetentionReport::add(const RetentionReport& other) {
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  append(removed, other.removed);
  append(freed, other.freed);
  append(kept, other.kept);
  append(bases, other.bases);
  append(failures, other.failures);
  std::ranges::stable_sort(kept, std::greater(), &Share::bytes);
  bytes += other.bytes;
}

RetentionReport RetentionReport::from(const Value& value) {
  RetentionReport report{
      from_plain<std::vector<Removed>>(value["removed"]),
      from_plain<std::vector<Share>>(value["freed"]), from_plain<std::vector<Share>>(value["kept"]),
      from_plain<std::vector<Share>>(value["bases"]), value["bytes"].as<uint64_t>()};
  for (const Value& failure : value["failures"].items())
    report.failures.emplace_back(failure["cause"].text(), failure["cure"].text());
  return report;
}

Value RetentionReport::to_value() const {
  Value errors = Value::Array{};
  for (const Error& error : failures)
    errors.push(Object{{"cause", error.what()}, {"cure", error.cure()}});
  return Object{
      {"removed", to_plain(removed)}, {"freed", to_plain(freed)}, {"kept", to_plain(kept)},
      {"bases", to_plain(bases)},     {"bytes", bytes},           {"failures", errors}};
}

}  // namespace stockade::store

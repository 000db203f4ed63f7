// Sets each budget from the most that any run used, with room to spare.

#include <algorithm>
#include <bit>
#include <cmath>
#include "engine/audit/finding_text.h"
#include "engine/audit/learn/draft.h"

namespace stockade::engine {
namespace {

class LimitSetter {
 public:
  explicit LimitSetter(PolicyDraft& draft) : draft_(draft) {}

  // `use` gives a run's use, `allow` turns the most used into a limit, and `describe` puts an
  // amount into words. A limit that a run met is kept, since that run shows only that it wanted
  // more.
  template <typename Amount, typename Use, typename Allow, typename Describe>
  void set(const std::string& name, std::optional<Amount>& limit, Use use, Allow allow,
           Describe describe) {
    uint64_t most = 0;
    for (const Trail& trail : draft_.trails) {
      for (const Trail::Run& run : trail.runs()) {
        const std::optional<uint64_t> used = use(run);
        if (!used) return;
        most = std::max(most, *used);
      }
    }
    const bool was_met =
        std::ranges::any_of(draft_.findings(Finding::Kind::kDenied), [&](const Finding* denial) {
          return denial->subject == name && denial->details["kind"].text() == "budget";
        });
    if (!was_met) limit = std::min(limit.value_or(allow(most)), Amount(allow(most)));
    draft_.reasons["limits." + name] = was_met ? "As it was: a run met this limit."
                                               : format("The most used was {}.", describe(most));
  }

 private:
  PolicyDraft& draft_;
};

}  // namespace

void narrow_limits(PolicyDraft& draft) {
  policies::Limits& limits = draft.policy.limits;
  LimitSetter setter(draft);
  const auto thrice = [](uint64_t ms) {
    return policies::Duration((ms * 3 / 10'000 + 1) * 10'000);
  };
  const auto twice = [](uint64_t least) {
    return [=](uint64_t most) { return std::bit_ceil(std::max(least, 2 * most)); };
  };
  const auto as_time = [](uint64_t ms) {
    return seconds_text(static_cast<int64_t>(ms) * 1'000'000);
  };
  const auto as_count = [](uint64_t count) { return count; };
  // A check has the same limits as its task.
  const auto of = [](auto field) {
    return [field](const Trail::Run& run) {
      std::optional<uint64_t> most = run.result.usage.*field;
      for (const store::Usage& usage : run.check_usages)
        most = std::max(most, std::optional<uint64_t>(usage.*field));
      return most;
    };
  };
  const auto cpu = [&](const Trail::Run& run) {
    return run.result.usage.peak_memory_bytes ? of(&store::Usage::cpu_ms)(run) : std::nullopt;
  };

  setter.set("time", limits.time, of(&store::Usage::wall_ms), thrice, as_time);
  setter.set("cpu_time", limits.cpu_time, cpu, thrice, as_time);
  setter.set("memory", limits.memory, of(&store::Usage::peak_memory_bytes), twice(64 << 20),
             size_text);
  setter.set("processes", limits.processes, of(&store::Usage::peak_processes), twice(32), as_count);
  setter.set("output", limits.output, of(&store::Usage::output_bytes), twice(1 << 20), size_text);
  if (draft.policy.has_network())
    setter.set(
        "upload", limits.upload, [](const Trail::Run& run) { return run.result.usage.sent_bytes; },
        twice(64 << 10), size_text);
  if (draft.policy.providers.empty()) {
    limits.tokens.reset();
    limits.cost.reset();
    return;
  }
  // A limit on tokens or cost refuses requests whose size it cannot bound. So an existing limit is
  // lowered, and none is added.
  constexpr double kMillion = 1e6;
  if (limits.tokens || limits.cost)
    setter.set(
        "tokens", limits.tokens,
        [](const Trail::Run& run) { return run.result.usage.tokens + run.largest_reserved_tokens; },
        twice(1024),
        [](uint64_t tokens) { return format("{}, with the largest reservation", tokens); });
  if (limits.cost)
    setter.set(
        "cost", limits.cost,
        [](const Trail::Run& run) {
          return static_cast<uint64_t>((run.result.usage.most_cost.value_or(run.result.usage.cost) +
                                        run.largest_reserved_cost) *
                                       kMillion);
        },
        [](uint64_t most) {
          return std::ceil(static_cast<double>(most + 1) * 200 / kMillion) / 100;
        },
        [](uint64_t most) {
          return format("${:.4f}, with the largest reservation",
                        static_cast<double>(most) / kMillion);
        });
}

}  // namespace stockade::engine

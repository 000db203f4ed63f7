#pragma once

#include <functional>
#include <optional>

#include "gateway/models/call_history.h"
#include "gateway/models/meter.h"
#include "gateway/models/provider_work.h"
#include "gateway/models/request.h"

namespace stockade::gateway {

// The most that one request to a model can spend, for each cap on its output.
class WorstCase {
 public:
  // Asks the provider how many input tokens the request has. Returns nothing if it does not say.
  using Count = std::function<std::optional<uint64_t>()>;

  WorstCase(const ModelRequest& request, const policies::Provider& provider,
            const CallHistory& history, const Meter& meter);

  // Makes the bound hold, and makes it tighter if it leaves no room for an ample output.
  // Throws a Refusal if the meter's ceilings cannot be kept with this request.
  void fit_to(const Meter& meter, const Count& count);

  Meter::Demand demand() const;
  // `tokens` are for each choice and each round. The second trusts a cache that has just been used.
  Spend with_output(uint64_t tokens) const { return spend_with(tokens, 0); }
  Spend when_unreported(uint64_t tokens) const {
    return spend_with(tokens, input_.is_cached && has_one_round() ? input_.repeated : 0);
  }

  const InputSize& size() const { return size_; }
  const InputBound& input() const { return input_; }
  bool has_one_round() const { return work_.rounds == 1 && work_.unbounded.empty(); }

 private:
  Spend spend_with(uint64_t tokens, uint64_t cached) const;
  void refuse_unpriced() const;
  void need_room_for(const std::string& what, const Meter& meter) const;

  const policies::Provider& provider_;
  std::string model_;
  std::optional<policies::Price> price_;
  std::optional<double> factor_;  // Of its tiers.
  InputSize size_;
  InputBound input_;
  ProviderWork work_;
  uint64_t choices_;
  uint64_t wanted_output_;
  bool is_uncapped_;  // The operation takes no cap on output.
  uint64_t least_output_;
};

}  // namespace stockade::gateway

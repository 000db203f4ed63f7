#pragma once

#include "base/error.h"
#include "policies/network/access.h"

namespace stockade::gateway {

// The gateway's own no, as against a failure. Whoever catches one records it as a denial.
class Refusal : public Error {
 public:
  static constexpr int kMalformed = 400;
  static constexpr int kForbidden = 403;
  static constexpr int kTooLarge = 413;
  static constexpr int kBadGateway = 502;

  explicit Refusal(std::string rule, std::string cure = {}, int status = kForbidden)
      : Error(std::move(rule), std::move(cure)), status_(status) {}
  explicit Refusal(const policies::Decision& decision) : Refusal(decision.rule, decision.cure) {}

  int status() const { return status_; }  // For an HTTP client.

 private:
  int status_;
};

}  // namespace stockade::gateway

#pragma once

#include <string>

#include "base/error.h"
#include "policies/network/access.h"

namespace stockade::gateway {

// The gateway has decided against something, as opposed to having failed at it. The code that
// catches a Refusal records it as a denial.
class Refusal : public Error {
 public:
  static constexpr int kMalformed = 400;
  static constexpr int kOutOfBudget = 402;
  static constexpr int kForbidden = 403;
  static constexpr int kTooLarge = 413;
  static constexpr int kBadGateway = 502;

  explicit Refusal(std::string rule, std::string cure = {}, int status = kForbidden)
      : Error(std::move(rule), std::move(cure)), status_(status) {}
  explicit Refusal(const policies::Decision& decision) : Refusal(decision.rule, decision.cure) {}

  int status() const { return status_; }  // What an HTTP client is answered with.

 private:
  int status_;
};

}  // namespace stockade::gateway

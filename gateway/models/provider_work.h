#pragma once

#include <cstdint>
#include <string>

#include "base/value.h"
#include "policies/network/connections.h"

namespace stockade::gateway {

// The most that a request lets the provider do by itself, between runs of the model.
struct ProviderWork {
  uint64_t rounds = 1;  // Runs of the model.
  uint64_t web_searches = 0;
  uint64_t file_searches = 0;
  std::string adds_input;  // Names a tool whose results may fill the model's context.
  std::string unbounded;   // Names work that has no bound.
  const char* cure = "leave it out";

  static ProviderWork of(const Value& request, policies::Operation operation);
};

}  // namespace stockade::gateway

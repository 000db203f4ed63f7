#include "protocol/gateway.h"

#include <utility>

#include "base/plain.h"

namespace stockade::protocol {

Value encode_gateway_policy(policies::Policy policy) {
  policy.files = {.private_paths = std::move(policy.files.private_paths)};
  policy.process = {};
  return to_plain(policy);
}

policies::Policy decode_gateway_policy(const Value& encoded) {
  if (encoded.is_null()) return {};  // A check that is granted no host.
  return from_plain<policies::Policy>(encoded);
}

}  // namespace stockade::protocol

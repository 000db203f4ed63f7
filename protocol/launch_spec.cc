#include "protocol/launch_spec.h"

#include "base/plain.h"
#include "base/text.h"
#include "policies/syscall_policy.h"

namespace stockade::protocol {

LaunchSpec LaunchSpec::read(const Value& plain) {
  return from_plain<LaunchSpec>(plain);
}

Value LaunchSpec::plain() const {
  return to_plain(*this);
}

}  // namespace stockade::protocol

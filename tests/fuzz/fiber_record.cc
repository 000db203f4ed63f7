// ASan can follow only Boost's fibers over ucontext, whose one function Debian's library lacks.

#include <boost/context/fiber_ucontext.hpp>

namespace boost::context::detail {

// NOLINTNEXTLINE(bugprone-exception-escape): Boost declares it so.
fiber_activation_record*& fiber_activation_record::current() noexcept {
  static fiber_activation_record first;
  static fiber_activation_record* running = &first;
  return running;
}

}  // namespace boost::context::detail

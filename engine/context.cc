#include "engine/context.h"

#include <unistd.h>

#include <utility>

#include "base/path.h"

namespace stockade::engine {
namespace {

Home find_home(const Caller& caller) {
  if (const std::string chosen = environment_variable("STOCKADE_HOME"); !chosen.empty()) {
    const std::string path = caller.expand(chosen);
    return {path, path};
  }
  // Under sudo, HOME and XDG_* may be the caller's. Root must not put its files there.
  if (caller.uid != geteuid()) return Home::under("/root");
  const auto xdg = [](const char* variable, const std::string& otherwise) {
    const std::string base = environment_variable(variable);
    return base.starts_with('/') ? normal_path(join_path(base, "stockade")) : otherwise;
  };
  const Home usual = Home::under(caller.home);
  return {xdg("XDG_STATE_HOME", usual.state), xdg("XDG_CONFIG_HOME", usual.config)};
}

}  // namespace

WaitNotice Context::wait_notice() const {
  return [sink = notify](const std::string& text) { sink({text}); };
}

Context Context::of_this_process() {
  Caller caller = Caller::of_this_process();
  Home home = find_home(caller);
  return {std::move(caller), std::move(home)};
}

}  // namespace stockade::engine

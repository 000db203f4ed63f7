#include "supervisor/audit/audit.h"

#include <csignal>

#include <algorithm>

namespace stockade {

Audit::Audit(EventLoop& loop, const Orders& orders, bool privileged, Hooks hooks)
    : orders_(orders), hooks_(std::move(hooks)), log_(loop, hooks_.note) {
  if (!privileged || orders.audit == AuditLevel::kBasic) return;
  try {
    fanotify_ = std::make_unique<Fanotify>(loop, log_, processes_, hooks_.hold, hooks_.on_activity);
  } catch (const Error& error) {
    warning_ = format(
        "files are audited through seccomp, which is slower: {}",
        error.code() == EMFILE ? "the limit fs.fanotify.max_user_groups is reached" : error.what());
  }
}

Watching Audit::watching() const {
  if (orders_.audit == AuditLevel::kBasic) return Watching::kPrograms;
  if (orders_.audit == AuditLevel::kTrace) return Watching::kLooks;
  return fanotify_ ? Watching::kNames : Watching::kOpens;
}

std::string Audit::collector() const {
  return orders_.audit == AuditLevel::kBasic ? "none" : fanotify_ ? "fanotify" : "seccomp";
}

void Audit::begin(int root, pid_t init, const Identity& identity) {
  const bool has_files = orders_.audit != AuditLevel::kBasic;
  log_.note("audit", {{"level", kAuditLevels.at(static_cast<size_t>(orders_.audit))},
                      {"collector", collector()}});
  if (orders_.process.may_make_namespaces() || orders_.process.allow_syscalls.contains("chroot"))
    log_.lose("the task may make mounts of its own, in which the audit cannot follow it", 0);
  if (has_files && orders_.process.allow_syscalls.contains("io_uring_setup"))
    log_.lose("the task may use io_uring, which no filter sees", 0);
  root_ = duplicate(root);
  observer_ = std::make_unique<Observer>(
      log_, processes_,
      Observer::Settings{
          root_.get(), identity, orders_.process.may_make_namespaces(), has_files && !fanotify_,
          orders_.audit == AuditLevel::kTrace,
          [this](const SocketAddress& place, const HeldCall& call) { note_connect(place, call); }});
  if (fanotify_) fanotify_->watch(root, init);
}

// An event's path is read when the event is, so none may wait while a name changes.
int Audit::see(int listener, const HeldCall& call, const WatchedCall& kind) {
  hooks_.on_activity();
  using Act = WatchedCall::Act;
  if (fanotify_ && kind.act != Act::kConnect && kind.act != Act::kOpen && kind.act != Act::kLook)
    fanotify_->drain();
  return observer_->see(listener, call, kind);
}

void Audit::see(const HeldCall& call, const Launch& launch) {
  hooks_.on_activity();
  observer_->see(call, launch);
}

void Audit::see_denial(const Denial& denial, const HeldCall& call) {
  log_.denial(denial, processes_.find(call.thread).pid);
}

void Audit::note_connect(const SocketAddress& place, const HeldCall& call) {
  constexpr size_t kMostPlaces = 4096;
  const auto now = std::chrono::steady_clock::now();
  const TaskPid pid = processes_.find(call.thread).pid;
  if (connectors_.size() == kMostPlaces) connectors_.clear();
  Connector& last = connectors_[place.text()];
  const bool is_recent = now - last.time < std::chrono::seconds(1);
  last = {call.thread, pid,
          is_recent && (last.pid == pid ? last.has_rival : kill(last.thread, 0) == 0), now};
  hooks_.on_connect(place, call);
}

TaskPid Audit::connector_of(const std::string& place, bool must_be_alone) const {
  const auto last = connectors_.find(place);
  if (last == connectors_.end() || (must_be_alone && last->second.has_rival)) return std::nullopt;
  return last->second.pid;
}

// Whoever last connected to a host has reached it. A name or a request is one process's alone.
void Audit::see_network(std::string_view event, Object fields) {
  TaskPid pid;
  if (const auto via = std::ranges::find(fields, "via", &Value::Member::key); via != fields.end()) {
    pid = connector_of(via->value.text(), event != "connection");
    *via = {"pid", pid};
  }
  if (event != "denial") return log_.note(event, std::move(fields));
  const Value denial = std::move(fields);
  log_.denial({"network", denial["target"].text(), denial["rule"].text(), denial["cure"].text()},
              pid);
}

void Audit::catch_up() {
  if (fanotify_) fanotify_->drain();
  log_.flush();
}

void Audit::conclude(Result& result) {
  catch_up();
  if (!warning_.empty()) result.warnings.push_back(warning_);
  log_.close(result);
}

void Audit::stop() {
  if (fanotify_) fanotify_->stop();
  root_.close();
}

}  // namespace stockade

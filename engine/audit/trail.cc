#include "engine/audit/trail.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "store/journal/journal.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;

void add_to(Value& details, const std::string& key, int64_t more) {
  details.set(key, details[key].integer() + more);
}

void add_names(Value& details, const std::string& key, const Value& more) {
  std::vector<std::string> names = details[key].texts();
  for (const std::string& name : more.texts()) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  details.set(key, Value::list(names));
}

std::string denial_key(const Value& denial) {
  return format("d{}\n{}", exact(denial, "target").text(), exact(denial, "rule").text());
}

Finding denial_from(const Value& denial) {
  return {.kind = Kind::kDenied,
          .subject = exact(denial, "target").text(),
          .details = Object{{"kind", denial["kind"]},
                            {"rule", exact(denial, "rule")},
                            {"cure", exact(denial, "cure")},
                            {"routine", denial["routine"].is<bool>() && denial["routine"].flag()},
                            {"count", 0}}};
}

}  // namespace

Value Finding::to_value() const {
  Object members;
  if (kind == Kind::kDenied) members.push_back({"target", subject});
  if (kind != Kind::kDenied && kind != Kind::kHost && kind != Kind::kRequest)
    members.push_back({"path", subject});
  if (kind == Kind::kFile) members.push_back({"access", Value::list(store::use::names_of(access))});
  if (uncertain != 0)
    members.push_back({"uncertain", Value::list(store::use::names_of(uncertain))});
  if (!details.is_null())
    members.insert(members.end(), details.members().begin(), details.members().end());
  if (kind == Kind::kDenied)
    std::ranges::find(members, "count", &Value::Member::key)->value =
        std::max<int64_t>(1, details["count"].integer());
  members.insert(members.end(), {{"time", utc_text(time)}, {"pid", pid}});
  return members;
}

Trail::Trail(const store::TaskRecord& record, OnFinding on_finding, bool redacts_checks)
    : definition_(record.definition()), on_finding_(std::move(on_finding)) {
  if (redacts_checks && definition_.harness) redactor_.emplace(definition_.harness->acceptance);
  for (const std::string& name : store::journal_files(record.fd(), record.access())) {
    journal_ = record.open(name);
    read_new_events();
  }
  if (runs_.empty())
    throw Error(format("the journal of task {} holds no run", record.id()), "see stockade verify");
}

void Trail::read_new_events() {
  try {
    const std::string partial_line = for_each_line(journal_.get(), [&](const std::string& line) {
      Value event = parse_json(line, store::kJournalFile);
      if (redactor_) event = redactor_->redact_event(std::move(event));
      take(event);
    });
    // A line that is still being written is read again next time.
    check(lseek(journal_.get(), -static_cast<off_t>(partial_line.size()), SEEK_CUR),
          "seek in the journal");
  } catch (const Error& error) {
    throw error.at("the journal is damaged").with_cure("see stockade verify");
  }
}

void Trail::take(const Value& event) {
  const std::string& type = event["type"].text();
  now_ = from_utc_text(event["time"].text());
  if (type == "transition") return take_transition(event);
  if (runs_.empty()) return;
  Run& run = runs_.back();
  if (type == "model_reply" && event["revision"].is<std::string>())
    run.model_revisions.insert(event["revision"].text());
  if (type == "files" || type == "failed") {
    take_files(event);
  } else if (type == "program") {
    add("",
        {.kind = Kind::kProgram,
         .subject = exact(event, "path").text(),
         .details = Object{{"argv", exact(event, "argv")},
                           {"parent", event["parent"]},
                           {"started_by", event["started_by"]}}},
        event);
  } else if (type == "private") {
    const std::string path = exact(event, "path").text();
    add("p" + path,
        {.kind = Kind::kPrivate, .subject = path, .details = Object{{"how", event["how"]}}}, event);
  } else if (type == "denial") {
    add(denial_key(event), denial_from(event), event);
  } else if (type == "sample") {
    samples_.push_back(
        {now_, event["memory_bytes"].as<uint64_t>(), event["cpu_ms"].as<uint64_t>()});
  } else if (type == "policy") {
    run.policy = event["policy"];
    run.network_config = event["wiring"];
    take_exposed(event["found"]);
    run.is_setting_up =
        !run.policy["setup"].is_null() && !run.policy["setup"]["command"].text().empty();
  } else if (type == "agent") {
    if (is_among(to_json(event["entry"]["kind"]), R"("start" "rejected")"))
      run.notes.push_back(event["entry"]);
  } else if (type == "changes") {
    changes_ = event["count"].maybe<uint64_t>().value_or(1);
  } else if (type == "audit") {
    take_audit(event);
  } else if (type == "audit_loss") {
    losses_.insert(event["reason"].text());
    run.lost_events += event["events"].as<uint64_t>();
  } else if (type == "audit_ended") {
    run.lost_events = event["lost_events"].as<uint64_t>();
    run.is_audited_to_end = true;
    settle_open_files();
  } else {
    take_network(type, event);
    take_moment(type, event);
  }
}

// The journal has a pattern for each exposed file's path on the host.
void Trail::take_exposed(const Value& found) {
  if (found.is_null() || found["files"].is_null() || found["files"]["expose"].is_null()) return;
  for (const std::string& pattern : found["files"]["expose"].texts()) {
    const auto relative = path_within(pattern, as_pattern(definition_.workspace_source));
    exposed_.insert(relative ? join_path(as_pattern(definition_.workspace_target), *relative)
                             : pattern);
  }
}

bool Trail::is_exposed(const Finding& finding) const {
  return !exposed_.empty() && finding.kind == Kind::kFile &&
         exposed_.contains(as_pattern(finding.subject));
}

void Trail::take_audit(const Value& event) {
  Run& run = runs_.back();
  run.level = event["level"].text();
  if (!event["holds_calls"].is_null()) run.holds_calls = event["holds_calls"].flag();
  if (event["watched"].is_null()) return;
  run.watched = exact(event, "watched").texts();
  run.unwatched = exact(event, "unwatched").texts();
}

void Trail::take_transition(const Value& event) {
  if (event["from"].is_null() || runs_.empty()) runs_.emplace_back();
  Run& run = runs_.back();
  const bool had_ended = run.has_run && store::has_ended(run.result.status);
  run.result = store::Result::from(event["result"]);
  run.has_run = run.has_run || store::is_running(run.result.status);
  const std::string& why =
      run.result.waiting_for.empty() ? run.result.reason : run.result.waiting_for;
  if (run.result.status != store::Status::kQueued)
    moments_.push_back({now_, format("{}{}{}", store::status_name(run.result.status),
                                     why.empty() ? "" : ": ", why)});
  if (had_ended || !store::has_ended(run.result.status)) return;
  take_denials(event["result"]);
  by_number_.clear();
}

// Only a result has the counts of denials, and the budget that ended the task.
void Trail::take_denials(const Value& result) {
  Value::Array denials = result["denied"].items();
  if (const std::string& status = result["status"].text();
      status == "limit" || status == "timeout") {
    denials.emplace_back(Object{{"kind", "budget"},
                                {"target", status == "limit" ? result["limit"] : "time"},
                                {"rule", result["reason"]},
                                {"cure", result["cure"]},
                                {"count", 1}});
  }
  for (const Value& denial : denials) {
    const bool is_overflow = denial["kind"].text() == "network" && denial["cure"].text().empty() &&
                             denial["target"].text() == "others";
    if (!is_overflow)
      add_to(add(denial_key(denial), denial_from(denial), Object{}).details, "count",
             denial["count"].integer());
  }
}

void Trail::take_files(const Value& event) {
  const bool has_failed = event["type"].text() == "failed";
  for (const Value& entry : event["entries"].items()) {
    Finding found{.kind = has_failed ? Kind::kFailed : Kind::kFile,
                  .subject = exact(entry, "path").text()};
    if (has_failed) {
      found.details = Object{{"error", entry["error"]}};
      add(entry["error"].text() + found.subject, found, entry);
      continue;
    }
    take_file(std::move(found), entry);
  }
}

void Trail::take_file(Finding found, const Value& entry) {
  constexpr store::use::Bits kChange = store::use::kWrite | store::use::kDelete;
  for (const Value& name : entry["access"].items()) found.access |= store::use::named(name.text());
  if (!entry["uncertain"].is_null()) found.uncertain = found.access;
  found.time = now_;
  found.pid = entry["pid"].maybe<pid_t>();
  Finding& file = add(found.subject, found, entry);
  const store::use::Bits certain = file.access & ~file.uncertain;
  const bool changes = (found.access & kChange) != 0;
  if (changes && !(file.access & kChange)) {
    file.time = now_;
    // An inotify event names no process, so keep that of the open that made the file.
    if (found.pid || runs_.back().holds_calls || found.access != store::use::kWrite ||
        file.access != store::use::kOpen)
      file.pid = found.pid;
  } else if (!file.pid && !runs_.back().holds_calls &&
             (found.access & file.access & (file.access & kChange ? kChange : ~0))) {
    file.pid = found.pid;  // The same use, now with its process.
  }
  found.access &= found.uncertain != 0 ? ~file.access : ~certain;
  found.uncertain &= found.access;
  file.access |= found.access;
  file.uncertain = (file.uncertain & ~found.access) | found.uncertain;
  if (file.access & (store::use::kRead | store::use::kWrite)) file.access &= ~store::use::kOpen;
  file.uncertain &= file.access;
  if (on_finding_ && (found.access & file.access)) on_finding_(found);
  // A private file that inotify reported has no process yet.
  if (const auto opened = by_key_.find("p" + file.subject);
      opened != by_key_.end() && !opened->second->pid)
    opened->second->pid = found.pid;
}

void Trail::take_connection(const Value& event, bool is_inbound) {
  const std::string host = is_inbound ? "localhost" : event["host"].text();
  const bool is_setting_up = runs_.back().is_setting_up;
  const Finding found{.kind = Kind::kHost,
                      .subject = host_and_port(host, std::to_string(event["port"].integer())),
                      .details = Object{{"host", host},
                                        {"port", event["port"]},
                                        {"sent", 0},
                                        {"received", 0},
                                        {"count", 0},
                                        {"failed", 0},
                                        {"addresses", Value::Array{}},
                                        {"by_proxy", !is_inbound && event["by_proxy"].flag()},
                                        {"inbound", is_inbound},
                                        {"setup_only", is_setting_up}}};
  Finding& known = add((is_inbound ? "i" : "h") + found.subject, found, event);
  by_number_[event["connection"].integer()] = &known;
  add_to(known.details, "count", 1);
  if (!is_inbound) add_names(known.details, "addresses", event["addresses"]);
  if (!is_setting_up) known.details.set("setup_only", false);
}

void Trail::take_peer(const Value& event) {
  const bool is_inbound = event["inbound"].flag();
  const std::string port = format("{}/{}", event["port"].integer(), event["protocol"].text());
  const std::string& peer = event["host"].text();
  const Finding found{
      .kind = Kind::kHost,
      .subject = is_inbound ? format("{} from {}", port, peer) : format("{}:{}", peer, port),
      .details = Object{{"host", peer},
                        {"port", event["port"]},
                        {"protocol", event["protocol"]},
                        {"peer", true},
                        {"sent", 0},
                        {"received", 0},
                        {"count", 0},
                        {"failed", 0},
                        {"addresses", Value::Array{}},
                        {"by_proxy", false},
                        {"inbound", is_inbound},
                        {"setup_only", false}}};
  add("g" + found.subject, found, event);
}

void Trail::take_request(const Value& event) {
  const std::string place =
      host_and_port(event["host"].text(), std::to_string(event["port"].integer()));
  const Value path = exact(event, "path");
  const Finding found{.kind = Kind::kRequest,
                      .subject = format("{} {}{}", event["method"].text(), place, path.text()),
                      .details = Object{{"method", event["method"]},
                                        {"host", event["host"]},
                                        {"port", event["port"]},
                                        {"path", path},
                                        {"status", Value()},
                                        {"count", 0},
                                        {"secrets", Value::Array{}}}};
  Finding& known = add("r" + found.subject, found, event);
  by_number_[event["request"].integer()] = &known;
  add_to(known.details, "count", 1);
  add_names(known.details, "secrets", event["secrets"]);
}

void Trail::take_network(const std::string& type, const Value& event) {
  Run& run = runs_.back();
  if (type == "connection" || type == "inbound") {
    take_connection(event, type == "inbound");
  } else if (type == "peer") {
    take_peer(event);
  } else if (type == "request") {
    take_request(event);
  } else if (type == "connection_ended" || type == "reply") {
    const auto open =
        by_number_.extract(event[type == "reply" ? "request" : "connection"].integer());
    if (!open) return;
    Value& details = open.mapped()->details;
    if (type == "reply") return details.set("status", event["status"]);
    add_to(details, "failed", event["address"].text().empty() && !details["inbound"].flag());
    for (const char* way : {"sent", "received"}) add_to(details, way, event[way].integer());
  } else if (type == "lookup") {
    run.hosts_looked_up.insert(event["host"].text());
  } else if (type == "model_call") {
    run.largest_reserved_tokens =
        std::max(run.largest_reserved_tokens, event["reserved_tokens"].as<uint64_t>());
    run.largest_reserved_cost =
        std::max(run.largest_reserved_cost, event["reserved_cost"].number());
  }
}

void Trail::take_moment(const std::string& type, const Value& event) {
  const auto note = [&](std::string text) { moments_.push_back({now_, std::move(text)}); };
  if (type == "exec_ended") take_denials(event["result"]);
  if (type == "setup_ended") {
    runs_.back().is_setting_up = false;
    note("the set-up ended");
  }
  if (type == "exec") note("exec: " + join(exact(event, "argv").texts(), " "));
  if (type == "check") note("check: " + event["command"].text());
  if (type == "check_ended")
    runs_.back().check_usages.push_back(store::Result::from(event["result"]).usage);
  if (const Value& entry = type == "agent" ? event["entry"] : Value(Object{});
      !entry["text"].is_null() && is_among(entry["kind"].text(), "said reply summary"))
    note(format("{} ({}): {}", entry["kind"].text(), entry["origin"].text(),
                entry["text"].text().substr(0, 300)));
  if (type == "push")
    note(format("a push to {}: {}", event["repository"].text(), event["refs"].text()));
  if (type == "apply") note("its changes were applied");
  if (type == "undo") note("an apply of its changes was undone");
  if (type == "sync") note("the host's newer work was merged into it");
  if (type == "cp")
    note(format("cp {} {}", event["inward"].flag() ? "into" : "out of", event["path"].text()));
  if (type == "lookup")
    note(format("DNS lookup: {} {}", event["record"].text(), event["name"].text()));
  if (type == "unreachable")
    note(format("cannot reach {}: {}", event["target"].text(), event["reason"].text()));
  if (is_among(type, "grant refusal revoke"))
    note(format("{} of {}{}", type == "revoke" ? "withdrawal" : type, event["target"].text(),
                event["by"].is_null() ? "" : ", by " + event["by"].text()));
}

Finding& Trail::add(const std::string& key, Finding finding, const Value& source) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) return *known->second;
  finding.time = now_;
  finding.pid = source["pid"].maybe<pid_t>();
  if (const auto file =
          finding.kind == Kind::kPrivate ? by_key_.find(finding.subject) : by_key_.end();
      file != by_key_.end())
    finding.pid = file->second->pid;
  Finding& added = findings_.emplace_back(std::move(finding));
  if (!key.empty()) by_key_[key] = &added;
  if (on_finding_) on_finding_(added);
  return added;
}

// At the end of a run no file is open. A file still seems open if it was renamed meanwhile, since
// its close was reported under the new name.
void Trail::settle_open_files() {
  for (Finding& file : findings_) {
    const bool was_read = file.access == store::use::kOpen || !runs_.back().holds_calls;
    for (store::use::Bits* bits : {&file.access, &file.uncertain}) {
      if ((*bits & store::use::kOpen) && was_read) *bits |= store::use::kRead;
      *bits &= ~store::use::kOpen;
    }
  }
}

bool Trail::has_files() const {
  return std::ranges::all_of(runs_,
                             [](const Run& run) { return is_among(run.level, "files trace"); });
}

std::optional<std::set<std::string>> Trail::watched() const {
  std::optional<std::set<std::string>> paths;
  for (const Run& run : runs_) {
    if (!run.watched) continue;
    if (!paths) paths.emplace(run.watched->begin(), run.watched->end());
    std::erase_if(*paths, [&](const std::string& path) {
      return std::ranges::count(*run.watched, path) == 0;
    });
  }
  return paths;
}

std::set<std::string> Trail::unwatched() const {
  std::set<std::string> paths;
  for (const Run& run : runs_) paths.insert(run.unwatched.begin(), run.unwatched.end());
  return paths;
}

std::vector<std::string> Trail::losses() const {
  std::set<std::string> losses = losses_;
  for (const Run& run : runs_) {
    if (!run.has_run || run.is_audited_to_end) continue;
    if (run.level.empty()) {
      losses.emplace("it ran under a version of Stockade that kept no audit");
    } else if (store::has_ended(run.result.status)) {
      losses.emplace("its supervisor did not see it to the end");
    }
  }
  return {losses.begin(), losses.end()};
}

uint64_t Trail::lost_events() const {
  uint64_t lost = 0;
  for (const Run& run : runs_) lost += run.lost_events;
  return lost;
}

}  // namespace stockade::engine

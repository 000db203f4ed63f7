#pragma once

#include "engine/harnesses/check_redactor.h"
#include "engine/tasks/tasks.h"
#include "protocol/service.h"
#include "service/worker/submission.h"

namespace stockade::service {

// One caller's request, in the worker that carries it out. The front has checked its form, but is
// not trusted to have.
struct Call {
  Channel& front;
  int news;  // For the launcher's queue, unless a monitor has it.
  const protocol::Job& job;
  const Principal& principal;

  Value parameters;
  Value body;
  Fd upload;
  engine::Tasks tasks{principal.context};
  store::QueueStore queue_store{tasks.store(), job.service_spec.queue_store};

  std::string text(const char* parameter, const char* otherwise = "") const;

  void answer(const Value& json, unsigned status = 200) const;
  // The front reads `source` to its end, or to the size that it has now if it is a file.
  void answer_from(int source, const char* media, unsigned status = 200) const;
  // Runs a command of the command line as the caller, and answers with what it prints. A plain no
  // is a 409.
  void answer_as(const std::vector<std::string>& words,
                 const char* media = "application/json") const;
  // Waits for at most that long. Throws if the caller has gone.
  void pause(int milliseconds) const;

  // What changes the queue. A key gives the same id again; it is the one that `accept` needs.
  std::string id_for(const std::string& key) const;
  bool accept(const store::QueueEntry& queue_entry,
              const std::string& key) const;  // False if it is there already.
  void withdraw(const std::string& id) const;

  // Of the task that the parameter "id" names. Another caller's is not found.
  store::Result state() const;
  std::optional<store::Result> state_of(const std::string& id,
                                        const std::optional<store::QueueEntry>& queue_entry) const;
  // Empty if the caller may see all of the task's checks.
  std::optional<engine::CheckRedactor> check_redactor_for(const store::TaskRecord& record) const;
  // Throws if it has not started.
  store::TaskRecord record() const;
  // The same, for running or writing something in it.
  store::TaskRecord record_to_change() const;
};

// Whether the caller may see a revision's files, among which are its checks.
bool may_read(const Value& revision, const Principal& principal);

struct Operation {
  std::string_view name;
  std::string_view scopes;  // Any one will do.
  void (*act)(Call&);
};

// Answers a call, or says why not.
void carry_out(const protocol::Job& job, Channel& front, int news);

std::span<const Operation> task_operations();
std::span<const Operation> exec_operations();
std::span<const Operation> live_operations();
std::span<const Operation> harness_operations();

}  // namespace stockade::service

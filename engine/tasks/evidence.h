#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/os/caller.h"
#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "store/journal/verify.h"

namespace stockade::engine {

// The record to check, and whose signature it must have.
struct VerifyRequest {
  std::string subject;  // The path of an exported record or a journal, or else a task's name.
  // The key to trust, in hex or as the path of a file. By default, this state directory's key.
  std::optional<std::string> public_key;
};

// What the check found. The record can be trusted only if is_whole().
struct VerifyResult {
  store::Verdict verdict;

  bool is_whole() const { return verdict.problems.empty(); }
  Value to_value() const;
};

// Checks the hashes and signatures of a record. Damage is reported in the result, and not thrown.
VerifyResult verify_record(const Context& context, const VerifyRequest& request);

// Writes an ended task's record as one signed file. `open_destination` is called only once the task
// is known to have ended, so that a mistake does not truncate a file.
void export_record(const Context& context, const std::string& name,
                   const std::function<Fd()>& open_destination);

// Returns the key that verifies this state directory's records, in hex. Makes it if need be.
std::string public_key(const Context& context);

// Creates or truncates a file with the caller's ids. Refuses a link that a task may have planted.
Fd open_output(const std::string& path, const Caller& caller);

}  // namespace stockade::engine

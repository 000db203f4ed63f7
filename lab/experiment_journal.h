#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/value.h"
#include "engine/context.h"
#include "store/journal/journal.h"

namespace stockade::lab {

// The journal of an evaluation or a research program, from which an interrupted one is resumed.
// Every event is signed as it is written, so an edited journal is refused.
class ExperimentJournal {
 public:
  // The two kinds, which name folders of the state directory.
  static constexpr const char* kEvaluations = "evaluations";
  static constexpr const char* kResearch = "research";

  // When take() returns an earlier journal.
  enum class Reuse : uint8_t { kNever, kUnlessSealed, kAlways };

  // Reopens the last journal that was begun with `key`, or begins one whose first event has the
  // fields of `opening`. The journal is locked for this process; throws if another holds it.
  static ExperimentJournal take(const engine::Context& context, const char* kind,
                                const std::string& key, Reuse reuse, Object opening);
  // Returns the journals for reading, newest first. A damaged one is left out, with a warning.
  static std::vector<ExperimentJournal> all(const engine::Context& context, const char* kind);

  const std::string& id() const { return id_; }
  const std::string& path() const { return path_; }
  const Value& opening() const { return opening_; }  // The first event.
  bool is_sealed() const { return is_sealed_; }      // The experiment is complete.

  // Calls `take` with each event of that type, in order.
  void each(std::string_view type, const std::function<void(const Value&)>& take) const;
  void append(std::string_view type, Object fields);
  // Returns the event of that type and name. If there is none, appends one with the fields that
  // `make` returns. A resumed program thus keeps the decisions that it made before.
  Value once(std::string_view type, const std::string& name, const std::function<Object()>& make);
  void seal();

 private:
  ExperimentJournal(std::shared_ptr<const store::SigningKey> key, const std::string& directory,
                    std::string id);
  void verify();

  std::shared_ptr<const store::SigningKey> key_;
  std::string id_;
  std::string path_;
  Value opening_;
  bool is_sealed_ = false;
  Fd lock_;
  std::unique_ptr<store::Journal> writer_;  // Null if the journal is sealed, or only being read.
};

}  // namespace stockade::lab

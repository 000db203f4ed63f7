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

// The journal of an evaluation or a research program. Every event is signed as it is written, so
// what is resumed is what Stockade recorded.
class ExperimentJournal {
 public:
  static constexpr const char* kEvaluations = "evaluations";
  static constexpr const char* kResearch = "research";

  enum class Reuse : uint8_t { kNever, kUnlessSealed, kAlways };

  // Carries on the last one that was begun with that key, or begins one. It is then this
  // process's alone.
  static ExperimentJournal take(const engine::Context& context, const char* kind, const std::string& key,
                     Reuse reuse, Object opening);
  // To read, newest first. One that is damaged is left out, with a warning.
  static std::vector<ExperimentJournal> all(const engine::Context& context, const char* kind);

  const std::string& id() const { return id_; }
  const std::string& path() const { return path_; }
  const Value& opening() const { return opening_; }
  bool is_sealed() const { return is_sealed_; }

  void each(std::string_view type, const std::function<void(const Value&)>& take) const;
  void append(std::string_view type, Object fields);
  // The event of that type and name; `make` gives its fields if there is none yet.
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
  std::unique_ptr<store::Journal> writer_;
};

}  // namespace stockade::lab

#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"

namespace stockade::runtime {

// Thrown when a run first differs from the run that it replays.
struct Difference : Error {
  using Error::Error;
};

// An earlier conversation, whose replies stand in for the model.
class Replay {
 public:
  explicit Replay(int file);

  const Value& reply(uint64_t number) const;
  // Returns, once, what the user said after that many replies.
  std::vector<std::string> take_messages(uint64_t replies);
  const Value& result_of(const std::string& call) const;
  // Throws a Difference unless `result` has the text that was recorded for its call.
  void compare(const Value& result) const;

 private:
  std::vector<Value> replies_;
  std::map<uint64_t, std::vector<std::string>> messages_;
  std::map<std::string, Value> results_;
};

}  // namespace stockade::runtime

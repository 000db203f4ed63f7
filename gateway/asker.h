#pragma once

#include <map>
#include <memory>
#include <string>

#include "gateway/link.h"
#include "policies/network/access.h"

namespace stockade {

// Turns a decision to ask into a yes or a no.
class Asker {
 public:
  Asker(Link& link, Access& access) : link_(link), access_(access) {}

  // Each returns only if the task may go on, and otherwise throws a Refusal. The operator's word on
  // a host holds for the rest of the run; on a request, for that one.
  void authorise(const Endpoint& endpoint);
  void authorise(const Decision& decision, const std::string& request);

  void take_answer(const Value& answer);

 private:
  struct Question {
    std::string target;
    bool is_of_host;
    std::optional<std::string> objection;  // Empty text for a grant.
    Signal answered;
  };

  void ask(const std::string& target, bool is_of_host, const std::string& cure);

  Link& link_;
  Access& access_;
  std::map<int64_t, std::shared_ptr<Question>> open_;
  int64_t asked_ = 0;
};

}  // namespace stockade

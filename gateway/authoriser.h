#pragma once

#include <map>
#include <memory>
#include <string>

#include "gateway/supervisor_client.h"
#include "policies/network/access.h"

namespace stockade::gateway {

// Turns a decision to ask into a yes or a no.
class Asker {
 public:
  Asker(Link& link, policies::Access& access, bool has_private_files)
      : link_(link), access_(access), has_private_files_(has_private_files) {}

  // Each returns only if the task may go on, and otherwise throws a Refusal. The operator's word on
  // a host holds for the rest of the run; on a request, for that one.
  void authorise(const policies::Endpoint& endpoint);
  void authorise(const policies::Decision& decision, const std::string& request);

  // Call it after taking bytes from the task, and send only that copy: they can hold nothing of a
  // file that had not been opened by then.
  void authorise_sending(const policies::Endpoint& endpoint);
  bool guards_sending() const { return has_private_files_; }
  void take_answer(const Value& answer);

 private:
  enum class Kind : uint8_t { kHost, kRequest, kPrivate };
  struct Question {
    std::string target;
    Kind kind;
    std::optional<std::string> objection;  // Empty text for a grant.
    Signal answered;
  };

  void ask(const std::string& target, Kind kind, const std::string& cure);

  Link& link_;
  policies::Access& access_;
  bool has_private_files_;
  bool has_opened_one_ = false;
  std::map<int64_t, std::shared_ptr<Question>> open_;
  int64_t asked_ = 0;
};

}  // namespace stockade::gateway

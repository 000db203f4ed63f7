#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gateway/io/fiber.h"
#include "gateway/supervisor_client.h"
#include "policies/network/access.h"
#include "protocol/gateway.h"

namespace stockade::gateway {

// Enforces the policy's decisions. Where the policy says to ask, it puts the question to the
// operator and parks the calling fiber until the answer comes.
class Authoriser {
 public:
  Authoriser(SupervisorClient& supervisor, policies::Access& access, bool has_private_files)
      : supervisor_(supervisor), access_(access), has_private_files_(has_private_files) {}

  // Both return only if the task may go on, and otherwise throw a Refusal. The operator's answer
  // about a host holds for the rest of the run. An answer about a request holds for that request.
  void authorise(const policies::Endpoint& endpoint);
  void authorise(const policies::Decision& decision, const std::string& request);

  // Asks about a push that a rule asks about. `summary` names its repository and its refs.
  void ask_about_push(const std::string& summary) {
    ask(summary, Kind::kPush, "take ask off the rule");
  }

  // Throws a Refusal if the task has opened a private file and may not send to `endpoint`. Call it
  // after copying bytes from the task, and send only that copy: it cannot hold anything from a file
  // that is opened after the check.
  void authorise_sending(const policies::Endpoint& endpoint);
  // Whether authorise_sending() can ever refuse.
  bool guards_sending() const { return has_private_files_; }
  void take_answer(const protocol::to_gateway::Answer& answer);

 private:
  enum class Kind : uint8_t { kHost, kRequest, kPrivate, kPush, kRegistries };
  // Something that the operator has been asked, and the fibers that wait for the answer.
  struct Question {
    std::string target;
    Kind kind;
    std::optional<std::string> objection;  // Unset until answered. "" means granted.
    WaitQueue answered;
  };

  void ask(const std::string& target, Kind kind, const std::string& cure);

  SupervisorClient& supervisor_;
  policies::Access& access_;
  bool has_private_files_;
  bool has_opened_private_file_ = false;
  std::map<int64_t, std::shared_ptr<Question>> open_;
  int64_t asked_ = 0;
};

}  // namespace stockade::gateway

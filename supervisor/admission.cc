#include "supervisor/admission.h"

#include "base/digest.h"
#include "base/json.h"

namespace stockade::supervisor {

Admission::Admission(const store::Store& store, const protocol::RunRequest& request,
                     const std::string& policy_digest)
    : store_(store), request_(request) {
  if (request.name.empty() && request.key.empty()) return;
  std::string origin = request.origin_id;
  if (request.origin_turn != 0) origin += format("@{}", request.origin_turn);
  request_digest_ = sha256_hex(to_byte_json(
      Value::Array{policy_digest, Value::list(request.command), Value::list(request.checks),
                   request.caller.directory, request.name, Value::list(request.labels), origin}));
  lock_ = store.lock_index();
  if (const auto earlier =
          request.key.empty() ? std::nullopt : store.follow(store::key_link(request.key))) {
    if (earlier->definition().request_digest != request_digest_) {
      throw Error(format("--key: task {} has this key, and another request", earlier->id()),
                  "use a new key, or remove that task");
    }
    earlier_task_ = earlier->id();
    return;
  }
  const auto holder =
      request.name.empty() ? std::nullopt : store.follow(store::name_link(request.name));
  if (holder && !store::has_ended(holder->result().status) && store.is_held(holder->id())) {
    throw Error(format("--name: the live task {} is called {}", holder->id(), request.name),
                "choose another name, or cancel that task");
  }
}

void Admission::publish(const std::string& id) {
  if (!request_.key.empty()) store_.point(store::key_link(request_.key), id);
  if (!request_.name.empty()) store_.point(store::name_link(request_.name), id);
  store_.point(store::kLastLink, id);
  lock_.close();
}

}  // namespace stockade::supervisor

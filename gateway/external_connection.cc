#include "gateway/external_connection.h"

#include <algorithm>

#include "gateway/refusal.h"

namespace stockade::gateway {

ExternalConnection::ExternalConnection(SupervisorClient& supervisor, TrafficTotals& totals,
                                       std::string_view event, Object fields)
    : supervisor_(supervisor), totals_(totals), number_(supervisor.next_number()) {
  if (totals.open == kMostConnections)
    throw Refusal(format("the task has {} connections open", kMostConnections),
                  "have it close some");
  fields.insert(fields.begin(), {"connection", number_});
  supervisor.record(event, std::move(fields));
  ++totals.open;
}

ExternalConnection::~ExternalConnection() {
  socket.reset();
  --totals_.open;
  supervisor_.note(
      "connection_ended",
      {{"connection", number_}, {"address", address}, {"sent", sent_}, {"received", received_}});
}

size_t ExternalConnection::room_for(size_t wanted) {
  if (!totals_.upload_limit) return wanted;
  if (totals_.sent >= *totals_.upload_limit) supervisor_.exhaust("upload");
  return std::min<uint64_t>(wanted, *totals_.upload_limit - totals_.sent);
}

void ExternalConnection::count(size_t sent, size_t received) {
  sent_ += sent;
  totals_.sent += sent;
  received_ += received;
}

}  // namespace stockade::gateway

#pragma once

#include "launcher/monitor.h"
#include "launcher/users/user_context.h"
#include "launcher/vetting.h"

namespace stockade::launcher {

// The monitor of one connection from an admitted user, to one of that user's stores.
class UserMonitor : public Monitor {
 public:
  UserMonitor(const UserContext& context, const store::Store& store, UserSession session)
      : Monitor(store, {.is_whole = true}, session.user),
        context_(context),
        session_(std::move(session)) {}

  broker::TreeSize::Reply answer(const broker::TreeSize& request);
  broker::TakeNotices::Reply answer(const broker::TakeNotices& request);
  broker::MakeCheckpoint::Reply answer(const broker::MakeCheckpoint& request);
  broker::CollectGarbage::Reply answer(const broker::CollectGarbage& request);
  broker::CopyFromLiveTask::Reply answer(const broker::CopyFromLiveTask& request);
  broker::CopyToLiveTask::Reply answer(const broker::CopyToLiveTask& request);
  broker::KeepImageDraft::Reply answer(const broker::KeepImageDraft& request);
  broker::Done answer(const broker::ReleaseImageLayers& request);

 private:
  void check_allowed(std::string_view type) override;
  bool answer_own(Channel& client, Message& message) override;
  protocol::RunRequest vet(const protocol::RunRequest& asked,
                           const std::string& image_folder) const override;

  const UserContext& context_;
  UserSession session_;
};

// Serves one connection from its first message to its end. This process must be a new one, since it
// joins the caller's namespaces.
void serve_connection(const UserContext& context, Fd connection);

}  // namespace stockade::launcher

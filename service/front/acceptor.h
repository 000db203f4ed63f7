#pragma once

#include <list>
#include "service/front/site.h"

namespace stockade::service {

// Takes connections, a thread for each. When there are too many, one goes whose caller is not known
// or is between requests, so that slow clients cannot keep others out.
class Acceptor {
 public:
  // `tls` is for the second listener.
  Acceptor(Site& site, std::vector<Fd> listeners, void* tls)
      : site_(site), listeners_(std::move(listeners)), tls_(tls) {}

  [[noreturn]] void run();

 private:
  struct Guest {
    Fd socket;
    std::string caller;  // While it is busy.
    bool is_leaving = false;
  };
  using Place = std::list<Guest>::iterator;

  void admit(Fd socket, bool is_unix);
  void serve(Place guest, bool is_unix);
  void set_caller(Place guest, const std::string& caller);

  Site& site_;
  std::vector<Fd> listeners_;
  void* tls_;
  std::mutex turn_;
  std::list<Guest> guests_;  // The longest idle first.
};

}  // namespace stockade::service

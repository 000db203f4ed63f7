#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/message.h"

// How the launcher is started, and how an admitted user's connection to it begins. After Hello, the
// connection carries the requests of protocol/broker.h.
namespace stockade::protocol::launcher {

inline constexpr const char* kUsualSocket = "/run/stockade-launcher.sock";
inline constexpr const char* kUsualState = "/var/lib/stockade";
// Has a file of Ceilings for each user whom `stockade setup` has admitted, named by the uid.
inline constexpr const char* kAdmittedUsers = "/etc/stockade/users";
// In a user's own state directory. Names the store that the launcher keeps for that directory.
inline constexpr const char* kStoreNameFile = "launcher-store";

// The most that all of one user's tasks may use. One that is not set has the launcher's default.
struct Ceilings {
  std::optional<uint64_t> tasks;  // Each has 65,536 ids.
  std::optional<uint64_t> processes;
  std::optional<uint64_t> memory;
  std::optional<uint64_t> disk;

  bool operator==(const Ceilings&) const = default;
  // Convert from the stored form, and back.
  static Ceilings from(const Value& value) {
    return {value["tasks"].maybe<uint64_t>(), value["processes"].maybe<uint64_t>(),
            value["memory"].maybe<uint64_t>(), value["disk"].maybe<uint64_t>()};
  }
  Value to_value() const {
    return Object{{"tasks", tasks}, {"processes", processes}, {"memory", memory}, {"disk", disk}};
  }
};

// From `stockade launcher` to the program that it becomes.
struct Start {
  static constexpr std::string_view kType = "launch";
  std::string socket;
  bool is_activated;  // systemd made the socket, and keeps it.
  std::string state;
  std::map<uid_t, Ceilings> users;  // If empty, kAdmittedUsers says who is admitted.
  std::string announcement;         // For stdout, once it serves.
  std::string notice;               // For stderr.
  AttachedFd listener;
};

// Opens one of the user's stores, which is made if it is new.
struct Hello {
  static constexpr std::string_view kType = "hello";
  static constexpr std::string_view kFields = "version store home signing_key umask";
  std::string version;
  std::string store;        // What kStoreNameFile holds.
  std::string home;         // The real path of the directory that has that file.
  std::string signing_key;  // That directory's, in hex. One key verifies all of a user's records.
  mode_t umask;
  // The client's root directory and mount namespace. They show which files it can reach.
  AttachedFd root;
  AttachedFd mounts;
};

struct Welcome {
  static constexpr std::string_view kType = "welcome";
  static constexpr std::string_view kFields = "state";
  std::string state;  // The store's path, which only root can open.
};

// In place of Hello, for the Python SDK, so its names must never change. The answer is a message
// "done" with a connection to the task's control socket, or with its journal.
struct Reach {
  static constexpr std::string_view kType = "reach";
  static constexpr std::string_view kFields = "store id wants_journal";
  std::string store;
  std::string id;
  bool wants_journal;
  AttachedFd root;
  AttachedFd mounts;
};

}  // namespace stockade::protocol::launcher

#pragma once

#include <cstdint>
#include <ctime>
#include <string>

// The wall clock, in nanoseconds since 1970. It dates records; budgets use a steady clock.
namespace stockade {

inline constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

int64_t nanoseconds_of(const timespec& time);
int64_t now_nanoseconds();
std::string utc_text(int64_t time);  // As 2026-01-02T03:04:05.678901Z.
int64_t from_utc_text(const std::string& text);

}  // namespace stockade

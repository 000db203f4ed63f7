#pragma once

#include <cstdint>
#include <ctime>
#include <string>

// Wall-clock times, as nanoseconds since 1970. They are for dating records. Measure a duration with
// a steady clock instead.
namespace stockade {

inline constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

int64_t nanoseconds_of(const timespec& time);
int64_t now_nanoseconds();
// Formats a time as 2026-01-02T03:04:05.678901Z. Such texts sort in the order of their times.
std::string utc_text(int64_t time);
// Reads what utc_text() wrote. Throws if `text` has another shape.
int64_t from_utc_text(const std::string& text);

}  // namespace stockade

#include "base/clock.h"

#include <array>
#include <chrono>

#include "base/error.h"
#include "base/text.h"

namespace stockade {

// Dates use <chrono>'s calendar, because libc's would first read the time zone from disk.
using namespace std::chrono;

int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

int64_t now_nanoseconds() {
  return system_clock::now().time_since_epoch() / 1ns;
}

std::string utc_text(int64_t time) {
  const sys_time<microseconds> instant(microseconds(time / 1000));
  const year_month_day date(floor<days>(instant));
  const hh_mm_ss clock(instant - floor<days>(instant));
  return format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", int(date.year()),
                unsigned(date.month()), unsigned(date.day()), clock.hours().count(),
                clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

int64_t from_utc_text(const std::string& text) {
  const auto field = [&](size_t at, size_t size) {
    const auto number = at < text.size() ? parse_number<int>(text.substr(at, size)) : std::nullopt;
    if (!number) throw Error(format("\"{}\" is not a time", text));
    return *number;
  };
  const sys_days date = year(field(0, 4)) / field(5, 2) / field(8, 2);
  return (date.time_since_epoch() + hours(field(11, 2)) + minutes(field(14, 2)) +
          seconds(field(17, 2)) + microseconds(field(20, 6))) /
         1ns;
}

}  // namespace stockade

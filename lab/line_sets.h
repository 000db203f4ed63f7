#pragma once

#include <set>
#include <string>
#include <vector>

namespace stockade::lab {

// A set of lines, kept in a file that only grows. It is empty if there is no such file.
std::set<std::string> lines_of(int directory, const std::string& name);

// Those that it lacks. They are on the disk when this returns.
void add_lines(int directory, const std::string& name, const std::vector<std::string>& lines);

}  // namespace stockade::lab

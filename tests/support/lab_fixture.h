#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tests/support/fixture.h"

namespace stockade::test {

// A scratch directory with a harness, and tests/servers/pupil.py as the provider "local". A reply
// of its model "small" costs a cent.
class LabFixture : public Scratch {
 protected:
  void SetUp() override;
  void TearDown() override;

  void define(const std::string& folder, const std::string& instructions,
              const std::string& more = "") const;
  // Writes NAME.jsonl in the workspace, with the inputs "LEAD 1" and so on.
  void write_cases(const std::string& name, const std::string& lead, int count) const;
  // A command that runs tasks, with --json. Its report is the outcome's result.
  Words line(const Words& arguments) const;
  Outcome lab(const Words& arguments) const;
  std::string digest() const { return report({"digest", harness_})["digest"].text(); }
  std::string asked(const std::string& pattern) const;  // The requests to the model that have it.
  int64_t requests(const std::string& pattern = "messages") const;

  const std::string harness_ = base_ + "/harness";
  std::string page_port_;

 private:
  std::unique_ptr<Child> pupil_;
};

// It exited so, and its stderr has each of `parts`.
testing::AssertionResult said(const Outcome& outcome, int code, const Words& parts);

}  // namespace stockade::test

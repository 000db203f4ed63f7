#pragma once

#include "tests/support/fixture.h"

namespace stockade::test {

// A scratch directory with a harness's folder, and tests/servers/actor.py as the providers "local"
// (OpenAI's format) and "other" (Anthropic's).
class HarnessFixture : public Scratch {
 protected:
  static constexpr const char* kShell = "tools = ['shell']";
  static constexpr const char* kAnyAnswer = "[[checks]]\nmatches = '.'";
  static constexpr const char* kDone = R"({"say": "done"})";

  void SetUp() override;
  void TearDown() override;

  // `agent` is added to a name, the provider and a model.
  void define(const std::string& agent, const std::string& acceptance = kAnyAnswer) const;
  void add_file(const std::string& path, const std::string& text) const;
  void approve() const;
  // The model's next steps, without the brackets round them. What it was asked is forgotten.
  void script(const std::string& steps) const;

  // A command that ends with a result.
  Outcome to_verdict(const Words& arguments) const;
  Outcome run_harness(const Words& flags = {}) const;
  Outcome play(const std::string& steps, const Words& flags = {}) const;  // And then kDone.
  std::string detach_harness(const Words& flags = {}) const;
  bool comes_to(const std::string& id, const std::string& status) const;

  Value::Array asked() const;            // Each request to the model.
  std::string heard(size_t turn) const;  // What that one has after the model's last reply.
  Value::Array entries(const std::string& kind, const std::string& task = "last") const;
  std::string record_file(const std::string& name, const std::string& task = "last") const;

  const std::string harness_ = base_ + "/harness";
  std::string provider_ = "local";
  std::string port_;

 private:
  std::unique_ptr<Child> actor_;
};

testing::AssertionResult ended_as(const Outcome& outcome, const std::string& status);

}  // namespace stockade::test

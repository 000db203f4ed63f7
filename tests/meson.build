executable('probe', 'probes/probe.cc', link_args: '-static-pie')

# Optimising tests would only slow the build.
quick = ['optimization=0']
arguments = ['-U_FORTIFY_SOURCE', '-DSTOCKADE_SOURCES="@0@"'.format(meson.project_source_root())]

child = static_library('child', 'support/child.cc', dependencies: common)

executable('bare', 'bench/bare.cc', link_args: '-static-pie')
executable('bench',
  'bench/bench.cc',
  'bench/eval.cc',
  'bench/files.cc',
  'bench/gateway.cc',
  'bench/images.cc',
  'bench/lives.cc',
  'bench/loop.cc',
  'bench/main.cc',
  'bench/plot.cc',
  'bench/scale.cc',
  'bench/service.cc',
  'bench/starts.cc',
  'bench/stored.cc',
  cpp_args: arguments,
  override_options: quick,
  link_with: child,
  dependencies: [records, sandbox, threads],
)

fuzzed = files(
  'fuzz/targets.cc',
  '../client/images/tool/extractor.cc',
  '../client/lab/rows.cc',
  '../client/lab/toml_editor.cc',
  '../client/lab/toml_statements.cc',
)
fuzzed_libraries = [gateway, records, dependency('libarchive'), csv]
executable('seeded-fuzz', 'fuzz/seeded.cc', fuzzed,
  cpp_args: arguments,
  override_options: quick,
  dependencies: fuzzed_libraries,
)

unit_tests = files(
  'main.cc',
  'support/fixture.cc',
  'unit/access_test.cc',
  'unit/common_test.cc',
  'unit/gateway_test.cc',
  'unit/policy_test.cc',
)

# These are for a build with sanitizers.
executable('sanitized-gateway', '../gateway/main.cc', 'fuzz/fiber_record.cc',
  dependencies: gateway,
  build_by_default: false,
)
executable('guided-fuzz', 'fuzz/guided.cc', 'fuzz/fiber_record.cc', fuzzed,
  link_args: '-fsanitize=fuzzer',
  dependencies: fuzzed_libraries,
  build_by_default: false,
)
executable('unit-tests', unit_tests, 'fuzz/fiber_record.cc',
  cpp_args: arguments,
  link_with: child,
  dependencies: [gtest, supervisor, gateway, threads],
  build_by_default: false,
)

executable('tests',
  unit_tests,
  'support/imaged.cc',
  'support/origin.cc',
  'support/school.cc',
  'support/served.cc',
  'support/servers.cc',
  'support/stage.cc',
  'support/tracer.cc',
  'system/agent_test.cc',
  'system/apply_test.cc',
  'system/journal_test.cc',
  'system/lifecycle_test.cc',
  'system/recovery_test.cc',
  'system/budgets_test.cc',
  'system/command_line_test.cc',
  'system/confinement_test.cc',
  'system/endings_test.cc',
  'system/faults_test.cc',
  'system/files_test.cc',
  'system/fixtures_test.cc',
  'system/fuzz_test.cc',
  'system/hosts_test.cc',
  'system/manual_test.cc',
  'system/network_test.cc',
  'system/programs_test.cc',
  'system/python_test.cc',
  'system/soak_test.cc',
  'system/speed_test.cc',
  'system/syscalls_test.cc',
  'system/terminal_test.cc',
  'system/audit/collection_test.cc',
  'system/audit/learning_test.cc',
  'system/audit/private_test.cc',
  'system/audit/report_test.cc',
  'system/gateway/asking_test.cc',
  'system/gateway/egress_test.cc',
  'system/gateway/inspection_test.cc',
  'system/gateway/providers_test.cc',
  'system/gateway/secrets_test.cc',
  'system/harness/acceptance_test.cc',
  'system/harness/continuing_test.cc',
  'system/harness/definitions_test.cc',
  'system/harness/loop_test.cc',
  'system/harness/tools_test.cc',
  'system/images/running_test.cc',
  'system/images/store_test.cc',
  'system/lab/building_test.cc',
  'system/lab/gate_test.cc',
  'system/lab/measuring_test.cc',
  'system/lab/research_test.cc',
  'system/service/callers_test.cc',
  'system/service/tasks_test.cc',
  'system/service/traffic_test.cc',
  '../client/lab/statistics.cc',
  cpp_args: arguments,
  override_options: quick,
  link_with: child,
  dependencies: [gtest, supervisor, gateway, threads],
)

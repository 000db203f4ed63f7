executable('probe', 'probes/probe.cc', link_args: '-static-pie')

# Optimising tests would only slow the build.
quick = ['optimization=0']
unfortified = ['-U_FORTIFY_SOURCE']

child = static_library('child', 'support/child.cc', dependencies: common)

executable('bench', 'bench/bench.cc', link_with: child, dependencies: common)
executable('audit_bench', 'bench/audit_bench.cc', link_with: child, dependencies: common)
executable('gateway_bench', 'bench/gateway_bench.cc',
  link_with: child,
  dependencies: [sandbox, threads],
)

executable('tests',
  'main.cc',
  'support/fixture.cc',
  'support/origin.cc',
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
  'system/hosts_test.cc',
  'system/network_test.cc',
  'system/programs_test.cc',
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
  'unit/access_test.cc',
  'unit/gateway_test.cc',
  'unit/common_test.cc',
  'unit/policy_test.cc',
  cpp_args: [unfortified, '-DSTOCKADE_SOURCES="@0@"'.format(meson.project_source_root())],
  override_options: quick,
  link_with: child,
  dependencies: [gtest, supervisor, gateway, threads],
)

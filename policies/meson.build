shipped_policies = custom_target(
  input: [
    'shipped/claude.toml', 'shipped/codex.toml', 'shipped/default.toml', 'shipped/opencode.toml',
    'shipped/strict.toml', 'shipped/toolchains.toml',
  ],
  output: 'shipped.cc',
  command: [find_program('../tools/embed_policies.sh'), '@INPUT@'],
  capture: true,
)

policies = declare_dependency(
  link_with: static_library('policies',
    'config.cc',
    'document.cc',
    'keys.cc',
    'loader.cc',
    'network/access.cc',
    'network/keys.cc',
    'network/prices.cc',
    'network/rule.cc',
    'network/target.cc',
    'network/wiring.cc',
    'syntax.cc',
    'syscall_list.cc',
    'syscall_policy.cc',
    'table.cc',
    'units.cc',
    'untrusted.cc',
    shipped_policies,
    implicit_include_directories: false,
    dependencies: [common],
  ),
  dependencies: [common],
)

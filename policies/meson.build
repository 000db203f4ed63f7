shipped_policies = []
foreach folder : ['shipped', 'digested']
  texts = []
  foreach name : ['claude', 'codex', 'default', 'evaluation', 'opencode', 'strict', 'toolchains']
    texts += folder / name + '.toml'
  endforeach
  shipped_policies += custom_target(
    input: texts,
    output: folder + '.cc',
    command: [find_program('../tools/embed_policies.sh'), folder + '_policies', '@INPUT@'],
    capture: true,
  )
endforeach

policies = declare_dependency(
  link_with: static_library('policies',
    'config.cc',
    'document.cc',
    'harness/asks.cc',
    'harness/files.cc',
    'harness/form.cc',
    'harness/harness.cc',
    'harness/redactor.cc',
    'harness/schema.cc',
    'harness/words.cc',
    'keys.cc',
    'loader.cc',
    'network/access.cc',
    'network/keys.cc',
    'network/prices.cc',
    'network/rule.cc',
    'network/target.cc',
    'network/wiring.cc',
    'orders.cc',
    'secret_shapes.cc',
    'service.cc',
    'syntax.cc',
    'syscall_list.cc',
    'syscall_policy.cc',
    'table.cc',
    'units.cc',
    'untrusted.cc',
    'watched_calls.cc',
    shipped_policies,
    implicit_include_directories: false,
    override_options: file_by_file,
    dependencies: [common, re2],
  ),
  dependencies: [common, re2],
)

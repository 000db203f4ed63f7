prebuilt_filters = custom_target(
  output: 'prebuilt_filters.cc',
  command: executable('build_filters', '../tools/build_filters.cc',
    dependencies: [policies, sandbox],
  ),
  capture: true,
)

supervisor = declare_dependency(
  link_with: static_library('supervisor',
    'budgets.cc',
    'denials.cc',
    'event_loop.cc',
    'files/file_system.cc',
    'files/grants.cc',
    'files/hidden.cc',
    'files/layers.cc',
    'files/mounter.cc',
    'files/worktree.cc',
    'gateway.cc',
    'planning.cc',
    'streams.cc',
    'task.cc',
    prebuilt_filters,
    implicit_include_directories: false,
    dependencies: [policies, records, sandbox],
  ),
  dependencies: [policies, records, sandbox],
)

launcher = declare_dependency(
  link_with: static_library('launcher',
    'callers.cc',
    'launcher.cc',
    'monitor.cc',
    'queue.cc',
    'requests.cc',
    'vetting.cc',
    'window.cc',
    implicit_include_directories: false,
    dependencies: [policies, records, sandbox],
  ),
  dependencies: [policies, records, sandbox],
)

records = declare_dependency(
  link_with: static_library('records',
    'result.cc',
    'store.cc',
    implicit_include_directories: false,
    dependencies: [common],
  ),
  dependencies: [common],
)

gateway = declare_dependency(
  link_with: static_library('gateway',
    'confinement.cc',
    'relay.cc',
    implicit_include_directories: false,
    dependencies: [common],
  ),
  dependencies: [common],
)

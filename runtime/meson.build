runtime = declare_dependency(
  link_with: static_library('runtime',
    'chat.cc',
    'http.cc',
    'loop.cc',
    'shell_tool.cc',
    implicit_include_directories: false,
    dependencies: [policies, threads],
  ),
  dependencies: [policies, threads],
)

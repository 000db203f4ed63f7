executable('probe', 'probes/probe.cc', link_args: '-static-pie')

# Optimising tests would only slow the build.
quick = get_option('b_sanitize') == 'none' ? ['optimization=0'] : []
arguments = ['-U_FORTIFY_SOURCE', '-DSTOCKADE_SOURCES="@0@"'.format(meson.project_source_root())]

# A file named *_unit_test.cc needs no sandbox.
listed = {}
foreach name, search : {
  'bench': ['tests/bench', '!', '-name', 'bare.cc'],
  'support': ['tests/support', '!', '-name', 'child.cc'],
  'unit': ['tests', '-name', '*_unit_test.cc'],
  'system': ['tests', '-name', '*_test.cc', '!', '-name', '*_unit_test.cc'],
}
  paths = []
  foreach path : run_command(sources, search, check: true).stdout().split()
    paths += '..' / path
  endforeach
  listed += {name: files(paths)}
endforeach

child = static_library('child', 'support/child.cc', dependencies: libraries['base'])

executable('bare', 'bench/bare.cc', link_args: '-static-pie')
executable('bench', 'bench/main.cc', listed['bench'],
  cpp_args: arguments,
  override_options: quick,
  link_with: child,
  dependencies: [libraries['store'], libraries['sandbox'], libraries['threads']],
)

executable('schema-suite', 'policies/schema_suite.cc',
  dependencies: libraries['policies'],
  build_by_default: false,
)

# Everything but the runtime, whose OpenSSL is static and would clash with the gateway's.
tested = []
foreach folder : [
  'supervisor', 'launcher', 'gateway', 'cli', 'lab', 'engine/images/archive', 'service/front',
  'service/worker',
]
  tested += libraries[folder]
endforeach

fuzzed = static_library('fuzzed',
  'fuzz/files.cc',
  'fuzz/streams.cc',
  '../runtime/models/anthropic.cc',
  '../runtime/models/chat.cc',
  '../runtime/models/reply_parts.cc',
  '../runtime/models/responses.cc',
  '../runtime/sources.cc',
  cpp_args: arguments,
  override_options: quick,
  dependencies: tested,
)
executable('seeded-fuzz', 'fuzz/seeded.cc',
  cpp_args: arguments,
  override_options: quick,
  link_with: fuzzed,
  dependencies: tested,
)

# These three are for a build with sanitizers.
executable('sanitized-gateway', '../gateway/main.cc', 'fuzz/fiber_record.cc',
  dependencies: libraries['gateway'],
  build_by_default: false,
)
executable('guided-fuzz', 'fuzz/guided.cc', 'fuzz/fiber_record.cc',
  link_args: '-fsanitize=fuzzer',
  link_with: fuzzed,
  dependencies: tested,
  build_by_default: false,
)
executable('unit-tests', 'main.cc', 'support/fixture.cc', listed['unit'], 'fuzz/fiber_record.cc',
  cpp_args: arguments,
  link_with: child,
  dependencies: [gtest, tested],
  build_by_default: false,
)

executable('tests', 'main.cc', listed['support'], listed['unit'], listed['system'],
  cpp_args: arguments,
  override_options: quick,
  link_with: child,
  dependencies: [gtest, tested],
)

project('stockade', 'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20',
    'warning_level=2',
    'optimization=2',
    'debug=false',
    'b_pie=true',
    'b_staticpic=false',
    'default_library=static',
    # Most of a file's time goes on its headers, so files are compiled a dozen at a time.
    'unity=on',
    'unity_size=12',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow',
  '-Wno-missing-field-initializers',
  '-D_GLIBCXX_ASSERTIONS',
  '-DSTOCKADE_VERSION="@0@"'.format(meson.project_version()),
  '-DBOOST_ALL_NO_LIB',
  '-DBOOST_ASIO_NO_DEPRECATED',
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-ffunction-sections',
  '-fdata-sections',
  # GCC 12 sees overlapping copies in std::string that are not there, and takes files that are
  # compiled together for headers.
  cpp.get_supported_arguments('-Wno-restrict', '-Wno-subobject-linkage'),
  get_option('optimization') == '0' ? [] : ['-D_FORTIFY_SOURCE=2'],
  language: 'cpp',
)

# What starts a task is static: loading shared libraries would take longer than building a sandbox.
seccomp = dependency('libseccomp', static: true)
libcap = dependency('libcap', static: true)
sodium = dependency('libsodium', static: true)
re2 = dependency('re2', static: true)
threads = dependency('threads')
foreach header : [
  'boost/pfr.hpp', 'boost/url.hpp', 'CLI/App.hpp', 'fmt/core.h', 'rapidjson/reader.h', 'toml++/toml.h',
  'valijson/schema.hpp', 'nlohmann/json.hpp',
]
  cpp.has_header(header, required: true)
endforeach

root = include_directories('.')
# For libraries of which each program is to link only the files that it uses.
file_by_file = ['unity=off']
subdir('common')
subdir('policies')
subdir('records')
subdir('sandbox')
subdir('supervisor')
subdir('launcher')
subdir('gateway')
subdir('runtime')
subdir('client')

# A program for each level of privilege. They find one another side by side.
program_directory = get_option('libexecdir') / 'stockade'
programs = []
foreach name, parts : {
  'stockade': ['client/main.cc', client, '-static-pie'],
  'stockade-supervisor': ['supervisor/main.cc', supervisor, '-static-pie'],
  'stockade-launcher': ['launcher/main.cc', launcher, '-static-pie'],
  'stockade-worker': ['client/service/main.cc', worker, '-static-pie'],
  'stockade-gateway': ['gateway/main.cc', gateway, ['-static-libstdc++', '-static-libgcc']],
  'stockade-service': ['client/front/main.cc', front, ['-static-libstdc++', '-static-libgcc']],
  'stockade-image': ['client/images/tool/main.cc', image_tool, ['-static-libstdc++', '-static-libgcc']],
  'stockade-lab': ['client/lab/main.cc', lab, '-static-pie'],
  'stockade-agent': ['runtime/main.cc', runtime, '-static-pie'],
}
  programs += executable(name, parts[0],
    dependencies: parts[1],
    link_args: [parts[2], '-Wl,--gc-sections,-z,relro,-z,now,-z,pack-relative-relocs'],
    install: true,
    install_dir: program_directory,
  )
endforeach
install_symlink('stockade',
  pointing_to: get_option('prefix') / program_directory / 'stockade',
  install_dir: get_option('bindir'),
)

shared = get_option('datadir') / 'stockade'
configure_file(
  input: 'packaging/stockade.service.in',
  output: 'stockade.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)

configure_file(
  input: 'packaging/apparmor.in',
  output: 'apparmor',
  configuration: {'programs': get_option('prefix') / program_directory},
  install_dir: shared,
)
custom_target(
  output: 'stockade.1',
  command: [find_program('tools/manual_page.sh'), programs[0]],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)
install_data('packaging/stockade.bash',
  rename: 'stockade',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data('tools/demo.sh', install_dir: shared / 'tools')
install_subdir('examples', exclude_directories: '__pycache__', install_dir: shared)
install_subdir('policies/shipped', strip_directory: true, install_dir: shared / 'policies')
install_data('README.md', 'CHANGELOG.md', install_dir: get_option('datadir') / 'doc/stockade')
install_subdir('docs', install_dir: get_option('datadir') / 'doc/stockade')

gtest = dependency('gtest', required: get_option('tests'))
if gtest.found()
  subdir('tests')
endif

project(
  'weft', 'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'optimization=2', 'debug=true'],
)

fs = import('fs')
pkgconfig = import('pkgconfig')
cc = meson.get_compiler('c')
python = find_program('/usr/bin/python3', 'python3', native: true)

# For the kernel programs.
clang = find_program('clang', native: true, version: '>=13')
# Ubuntu's bpftool is a script that fails unless the running kernel's own tools are installed.
# Those of any kernel will do.
bpftool = find_program('bpftool', '/usr/sbin/bpftool', native: true)
if run_command(bpftool, 'gen', 'help', check: false).returncode() != 0
  newest_first = 'ls -vr /usr/lib/linux-tools/*/bpftool'
  others = run_command('sh', '-c', newest_first, check: false).stdout().split()
  if others.length() == 0
    error(bpftool.full_path(), 'does not run. On Ubuntu, install linux-tools-generic.')
  endif
  bpftool = find_program(others, native: true)
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)

includes = include_directories('src', 'include')

# Each folder adds to these.
library_sources = []
library_dependencies = [dependency('threads')]
# What only the executable needs.
cli_sources = []
cli_dependencies = []

# In the order of the layers: see docs/architecture.md.
foreach layer : [
  'base', 'model', 'store', 'binary', 'runtimes', 'kernel', 'probe', 'record', 'input', 'replay',
  'analysis', 'output',
]
  subdir('src' / layer)
endforeach

# All but the commands. They, libweft and the unit tests are built on it.
internal_library = static_library(
  'weft-internal', library_sources,
  include_directories: includes,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
internal = declare_dependency(
  link_with: internal_library,
  include_directories: includes,
  dependencies: library_dependencies,
)

# The public functions, which the executable exports too, for plugins.
api_sources = []

subdir('src/libweft')
subdir('src/libweft-trace')
subdir('src/libweft-lttng')
subdir('src/cli')

weft = executable(
  'weft', cli_sources, api_sources,
  dependencies: [internal, cli_dependencies],
  gnu_symbol_visibility: 'hidden',
  export_dynamic: true,
  install: true,
)

# The same objects, linked again: see scripts/build-static.
executable(
  'weft-static', 'packaging/static.c',
  include_directories: includes,
  objects: [
    weft.extract_all_objects(recursive: true),
    internal_library.extract_all_objects(recursive: true),
    trace_on_demand.extract_all_objects(recursive: true),
  ],
  link_args: [
    '-static-pie', '-s', '-Wl,--gc-sections,--wrap=dlopen,--wrap=dlerror,--wrap=libarchive_load',
    '-Wl,--export-dynamic-symbol=weft_error_destroy', # the function that `weft doctor` probes
    '-larchive', '-lnettle', '-lbz2',
    '-lbpf', '-ldw', '-lelf', '-liberty', '-llzma', '-lz', '-lzstd', '-lxxhash',
    '-ljson-c', '-lnghttp2', '-lsqlite3', '-lncursesw', '-ltinfo', '-lm',
  ],
  build_by_default: false,
)

subdir('examples')
subdir('bench')
subdir('tests/unit')
subdir('tests/fuzz')
subdir('packaging')

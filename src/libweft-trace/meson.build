trace_sources = files(
  'api.c', 'define.c', 'door.c', 'event.c', 'invitation.c', 'link.c', 'process.c', 'ring.c',
  'site.c', 'system.c', 'thread.c',
)

# It is linked into other people's programs, which are not built with our sanitizers.
# It is always optimised: an event's stack starts at its site only if weft_trace_emit ends in a jump.
trace_flags = ['-O2', '-fno-sanitize=all', '-fno-tree-vectorize']

# Its fork handler and its threads' state last as long as the process, so it is never unloaded.
# Symbols are bound at once, since lazy binding takes kilobytes of a signal handler's stack.
trace_shared = shared_library(
  'weft-trace', trace_sources,
  include_directories: includes,
  c_args: trace_flags,
  link_args: [
    '-fno-sanitize=all', '-Wl,-z,nodelete', '-Wl,-z,now',
    '-Wl,--version-script=' + meson.current_source_dir() / 'libweft-trace.map',
  ],
  link_depends: 'libweft-trace.map',
  dependencies: dependency('threads'),
  version: '1.0.0',
  install: true,
)

# Hidden, so that each static copy in a process keeps to itself.
trace_static = static_library(
  'weft-trace', trace_sources,
  include_directories: includes,
  c_args: trace_flags,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  install: true,
)

install_headers(meson.project_source_root() / 'include/weft/trace.h', subdir: 'weft')
pkgconfig.generate(
  trace_shared,
  name: 'weft-trace',
  description: 'Tracepoints and annotations that Weft records',
)

# For `weft mark`. The other commands must not look for recorders when they start.
trace_on_demand = static_library(
  'weft-trace-on-demand', trace_sources,
  include_directories: includes,
  c_args: '-DWEFT_START_AT_FIRST_EVENT',
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
internal = declare_dependency(dependencies: internal, link_with: trace_on_demand)

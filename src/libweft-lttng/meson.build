# `weft record --lttng` preloads it, and looks for it in src/record/sources/app/preload.c.
# It has a hidden copy of libweft-trace, which answers to the invitation's keys for LTTng.
shared_module(
  'weft-lttng', 'channel.c', 'describe.c', 'providers.c', trace_sources,
  include_directories: includes,
  c_args: [trace_flags, '-DWEFT_START_AT_FIRST_EVENT', '-DWEFT_FOR_LTTNG'],
  link_args: ['-fno-sanitize=all', '-Wl,-z,nodelete', '-Wl,-z,now'],
  gnu_symbol_visibility: 'hidden',
  dependencies: [dependency('threads'), dependency('dl')],
  install: true,
  install_dir: get_option('libdir') / 'weft',
)

public_sources = files(
  'display.c', 'errors.c', 'events.c', 'fields.c', 'hooks.c', 'inputs.c',
  'recording.c', 'running.c', 'values.c', 'writing.c',
)
api_sources += public_sources + files('plugin.c')

libweft = shared_library(
  'weft', public_sources,
  dependencies: internal,
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libweft.map',
  link_depends: 'libweft.map',
  version: meson.project_version(),
  soversion: '0',
  install: true,
)
install_headers(meson.project_source_root() / 'include/weft/weft.h', subdir: 'weft')
pkgconfig.generate(
  name: 'weft',
  description: 'Reads, records and writes Weft traces',
  libraries: ['-L${libdir}', '-lweft'],
)

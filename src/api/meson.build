public_sources = files('events.c', 'inputs.c', 'values.c')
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
  description: 'Reads Weft traces and gives their events to hooks',
  libraries: ['-L${libdir}', '-lweft'],
)

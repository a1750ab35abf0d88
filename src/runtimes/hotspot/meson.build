library_sources += files(
  'code_cache.c', 'frames_x86_64.c', 'hotspot.c', 'layout.c', 'methods.c', 'scopes.c',
  'unloading.c',
)

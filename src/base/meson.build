library_sources += files(
  'arena.c', 'buffer.c', 'error.c', 'escape.c', 'io.c', 'json.c', 'map.c', 'maps.c', 'memory.c',
  'place.c', 'proc.c', 'put.c', 'stop.c', 'units.c',
)

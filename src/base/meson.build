library_sources += files('arena.c', 'buffer.c', 'error.c', 'io.c', 'map.c', 'proc.c', 'units.c')

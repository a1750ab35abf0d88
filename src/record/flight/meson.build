library_sources += files('flight.c', 'history.c', 'parts.c', 'rotation.c')

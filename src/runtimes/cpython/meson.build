library_sources += files('capture.c', 'cpython.c', 'texts.c')

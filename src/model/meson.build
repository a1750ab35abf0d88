library_sources += files('type.c')

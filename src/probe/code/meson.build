library_sources += files('exits.c', 'instruction.c')

library_sources += files('input.c', 'weft_format.c')

library_sources += files('answer.c')

library_sources += files('answer.c', 'sentences.c')

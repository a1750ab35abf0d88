library_sources += files('changes.c', 'usage.c')

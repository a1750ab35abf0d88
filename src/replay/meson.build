library_sources += files('calls.c', 'stacks.c')

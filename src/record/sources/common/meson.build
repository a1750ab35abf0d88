library_sources += files('interrupts.c', 'routines.c', 'tasks.c')

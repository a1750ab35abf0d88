library_sources += files('file_names.c', 'interrupts.c', 'kernel_fields.c', 'routines.c', 'tasks.c')

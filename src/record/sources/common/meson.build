library_sources += files('file_names.c', 'interrupts.c', 'kernel_fields.c', 'routines.c', 'socket_calls.c', 'tasks.c')

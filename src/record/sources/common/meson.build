library_sources += files('code_path.c', 'file_names.c', 'interrupts.c', 'kernel_fields.c', 'routines.c', 'socket_calls.c', 'tasks.c')

library_sources += files('interrupts.c', 'routines.c', 'signals.c', 'task_state.c', 'tasks.c')

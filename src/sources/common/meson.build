library_sources += files('routines.c', 'signals.c', 'task_state.c', 'tasks.c')

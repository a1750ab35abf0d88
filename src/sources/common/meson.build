library_sources += files('signals.c', 'task_state.c', 'tasks.c')

library_sources += files(
  'interrupts.c', 'own_types.c', 'routines.c', 'signals.c', 'task_state.c', 'tasks.c',
)

library_sources += files(
  'descriptor.c', 'fields.c', 'filter.c', 'filter_bind.c', 'filter_check.c', 'filter_glob.c',
  'filter_parse.c', 'goroutines.c', 'light.c', 'losses.c', 'own_types.c', 'request.c', 'secrets.c', 'signals.c', 'stack.c',
  'task_state.c', 'type.c', 'value_copy.c',
)

library_sources += files(
  'actions.c', 'emit_fetch.c', 'emit_point.c', 'emit_program.c', 'payload.c', 'set.c',
)

library_sources += files(
  'actions.c', 'arguments.c', 'emit_fetch.c', 'emit_point.c', 'emit_program.c', 'emit_user_call.c',
  'payload.c', 'set.c',
)

library_sources += files(
  'call_kinds.c', 'calls.c', 'chooser.c', 'coverage.c', 'light.c', 'meaning.c', 'names.c', 'replay.c',
  'selection.c', 'spans.c', 'stacks.c', 'states.c', 'threads.c', 'wakeups.c',
)

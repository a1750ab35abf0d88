cli_sources += files(
  'canvas.c', 'columns.c', 'counters.c', 'keys.c', 'layout.c', 'measure.c', 'monitor.c',
  'snapshot.c', 'terminal.c',
)
cli_dependencies += [dependency('ncursesw'), cc.find_library('m')]

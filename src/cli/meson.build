cli_sources = files(
  'cli.c', 'flame.c', 'info.c', 'list_counters.c', 'list_events.c', 'list_syscalls.c', 'main.c',
  'mark.c', 'print.c', 'printing.c', 'reading.c', 'record.c', 'recording.c', 'report.c',
  'trace.c',
)

cli_sources += files(
  'call_summary.c', 'cli.c', 'doctor.c', 'export.c', 'flame.c', 'info.c', 'list_counters.c', 'list_events.c',
  'list_functions.c', 'list_syscalls.c', 'list_tracepoints.c', 'list_variables.c', 'main.c',
  'mark.c', 'origin.c', 'print.c', 'printing.c', 'profile.c', 'reading.c', 'record.c', 'recording.c',
  'report.c', 'top.c',
  'diff.c', 'top_output.c', 'sql.c', 'table_origin.c', 'trace.c', 'view.c', 'why.c',
)

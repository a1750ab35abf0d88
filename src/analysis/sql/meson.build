cli_sources += files(
  'functions.c', 'grouping.c', 'limit.c', 'lookup.c', 'mistakes.c', 'plan.c', 'query.c', 'scan.c',
  'stack_ids.c', 'table_calls.c', 'table_events.c', 'table_intervals.c', 'table_reader.c',
  'table_threads.c', 'tables.c', 'virtual_tables.c',
)
cli_dependencies += [dependency('sqlite3', version: '>=3.38'), cc.find_library('m')]

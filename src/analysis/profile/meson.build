library_sources += files(
  'coverage.c', 'distribution.c', 'interrupts.c', 'latency.c', 'pairs.c', 'scheduling.c', 'spans.c',
  'table.c',
)

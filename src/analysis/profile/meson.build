library_sources += files(
  'distribution.c', 'interrupts.c', 'latency.c', 'pairs.c', 'scheduling.c', 'table.c',
)

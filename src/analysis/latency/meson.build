library_sources += files(
  'coverage.c', 'distribution.c', 'interrupts.c', 'latency.c', 'latency_json.c', 'latency_text.c',
  'pairs.c', 'scheduling.c', 'spans.c', 'table.c',
)

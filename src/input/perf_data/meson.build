library_sources += files(
  'counters.c', 'events.c', 'features.c', 'header.c', 'images.c', 'loaded_code.c', 'machine.c', 'names.c',
  'naming.c', 'ordering.c', 'perf_data.c', 'queue.c', 'records.c', 'sample.c', 'stacks.c',
)

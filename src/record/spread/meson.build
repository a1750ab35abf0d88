library_sources += files(
  'former_names.c', 'load.c', 'passes.c', 'queue.c', 'round.c', 'slices.c', 'spread.c', 'worker.c',
)

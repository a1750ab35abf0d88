library_sources += files(
  'classify.c', 'frames.c', 'locks.c', 'path.c', 'retries.c', 'sentences.c', 'shares.c', 'spans.c',
  'timeline.c', 'timeline_calls.c',
)

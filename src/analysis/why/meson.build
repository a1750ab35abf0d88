library_sources += files(
  'call_kinds.c', 'classify.c', 'frames.c', 'locks.c', 'path.c', 'retries.c', 'shares.c', 'spans.c',
  'timeline.c', 'timeline_calls.c', 'timeline_sched.c', 'wakers.c',
)

library_sources += files(
  'answer.c', 'call_kinds.c', 'classify.c', 'locks.c', 'path.c', 'sentences.c', 'shares.c',
  'spans.c', 'stack_pool.c', 'timeline.c', 'timeline_calls.c', 'timeline_sched.c',
)

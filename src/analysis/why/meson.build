library_sources += files(
  'classify.c', 'deadlock.c', 'frames.c', 'goroutines.c', 'hops.c', 'idle.c', 'jobs.c', 'jvm.c',
  'locks.c', 'loops.c', 'matching.c', 'notes.c', 'path.c', 'phrases.c', 'ranking.c', 'requests.c',
  'retries.c', 'sentences.c', 'shares.c', 'spans.c', 'stints.c', 'tail.c', 'tally.c', 'threads.c',
  'timeline.c', 'timeline_calls.c', 'twins.c', 'upstream.c',
)

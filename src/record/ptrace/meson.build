library_sources += files(
  'calls.c', 'capture.c', 'code.c', 'describe.c', 'draft.c', 'ending.c', 'epoll.c',
  'in_progress.c', 'leave.c', 'life.c', 'perf.c', 'perf_records.c', 'postpone.c', 'records.c',
  'restart.c', 'rootless.c', 'shield.c', 'sockets.c', 'stops.c', 'timer.c', 'tracee.c', 'tracer.c',
  'remainder.c', 'timed_processes.c', 'user_ring.c',
)

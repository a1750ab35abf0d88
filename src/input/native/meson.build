library_sources += files(
  'interrupts.c', 'native.c', 'routes.c', 'samples.c', 'sched.c', 'states.c', 'syscalls.c',
  'threads.c',
)

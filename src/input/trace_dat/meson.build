library_sources += files(
  'block.c', 'events.c', 'followed.c', 'layout.c', 'records.c', 'silent_cpus.c', 'timescale.c', 'trace_dat.c',
  'version_6.c', 'version_7.c',
)

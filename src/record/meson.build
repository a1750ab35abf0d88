library_sources += files(
  'account.c', 'facts.c', 'kernel.c', 'launch.c', 'libbpf_log.c', 'merge.c', 'output.c', 'place.c',
  'recorder.c', 'rings.c', 'session.c', 'sources.c', 'targets.c',
)
library_sources += custom_target(input: 'namespace.bpf.c', kwargs: bpf_skeleton)

subdir('flight')
subdir('rootless')

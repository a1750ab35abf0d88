library_sources += custom_target(input: 'probes.bpf.c', kwargs: bpf_skeleton)
library_sources += custom_target(input: 'mappers.bpf.c', kwargs: bpf_skeleton)
library_sources += files(
  'explain.c', 'follower.c', 'hooks.c', 'mappers.c', 'source.c', 'specs.c', 'switchers.c',
)

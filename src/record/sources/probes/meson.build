library_sources += custom_target(input: 'probes.bpf.c', kwargs: bpf_skeleton)
library_sources += custom_target(input: 'holder.bpf.c', kwargs: bpf_skeleton)
library_sources += files(
  'attachments.c', 'builds.c', 'closer.c', 'explain.c', 'follower.c', 'gaps.c', 'holder.c',
  'goroutines.c', 'hooks.c', 'moved_code.c', 'source.c', 'specs.c', 'switchers.c', 'tls.c',
)
library_sources += files('user_code.c', 'user_maps.c', 'user_object.c')

library_sources += custom_target(input: 'samples.bpf.c', kwargs: bpf_skeleton)
library_sources += files('samples.c')

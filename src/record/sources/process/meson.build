library_sources += files('process.c')
library_sources += custom_target(input: 'process.bpf.c', kwargs: bpf_skeleton)

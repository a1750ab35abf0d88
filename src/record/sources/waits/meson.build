library_sources += custom_target(input: 'waits.bpf.c', kwargs: bpf_skeleton)
library_sources += files('open_waits.c', 'waits.c')

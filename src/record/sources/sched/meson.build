library_sources += files('sched.c')
library_sources += custom_target(input: 'sched.bpf.c', kwargs: bpf_skeleton)

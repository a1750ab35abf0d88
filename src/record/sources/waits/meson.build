library_sources += custom_target(input: 'waits.bpf.c', kwargs: bpf_skeleton)
library_sources += files('locks.c', 'open_waits.c', 'owners.c', 'stints.c', 'waits.c')

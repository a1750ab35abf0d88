library_sources += files('hooks.c', 'program.c', 'selection.c', 'source.c', 'witness.c')
library_sources += custom_target(input: 'tracepoints.bpf.c', kwargs: bpf_skeleton)

library_sources += custom_target(input: 'probes.bpf.c', kwargs: bpf_skeleton)
library_sources += custom_target(input: 'mappers.bpf.c', kwargs: bpf_skeleton)
library_sources += files(
  'actions.c', 'btf_types.c', 'emit_fetch.c', 'emit_point.c', 'emit_program.c', 'exits.c',
  'explain.c', 'follower.c', 'hooks.c', 'instruction.c', 'kernel_functions.c', 'layout.c',
  'mappers.c', 'set.c', 'source.c', 'switchers.c', 'usdt.c', 'usdt_argument.c',
)

executable(
  'floor', 'floor.c', custom_target(input: 'floor.bpf.c', kwargs: bpf_skeleton),
  dependencies: dependency('libbpf'),
)

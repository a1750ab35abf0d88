executable(
  'floor', 'floor.c', custom_target(input: 'floor.bpf.c', kwargs: bpf_skeleton),
  dependencies: dependency('libbpf'),
)

executable(
  'rings', 'rings/capture.c', 'rings/feed.c', 'rings/main.c',
  dependencies: internal,
  link_args: '-Wl,--wrap=session_cpu_count',
)

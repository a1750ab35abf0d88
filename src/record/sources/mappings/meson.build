library_dependencies += dependency('libxxhash')
library_sources += custom_target(input: 'mappings.bpf.c', kwargs: bpf_skeleton)
library_sources += files(
  'loader.c', 'lttng_hint.c',
  'mapped_file.c',
  'mappings.c',
  'moved_code.c',
  'opener.c',
  'processes.c',
  'space.c',
  'stacks.c',
  'statedump.c',
  'variables.c', 'vdso_32.c',
)

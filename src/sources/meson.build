library_dependencies += dependency('libbpf', version: '>=1.1')

# Turns NAME.bpf.c into NAME.bpf.skel.h, which declares struct NAME_bpf:
#   library_sources += custom_target(input: 'NAME.bpf.c', kwargs: bpf_skeleton)
bpf_skeleton = {
  'output': '@BASENAME@.skel.h',
  'depfile': '@BASENAME@.d',
  'command': [
    find_program(meson.project_source_root() / 'scripts/compile-bpf'),
    find_program('clang', native: true),
    find_program('bpftool', '/usr/sbin/bpftool', native: true),
    host_machine.cpu_family(),
    '@INPUT@', '@OUTPUT@', '@DEPFILE@',
    '-I' + meson.project_source_root() / 'src',
    '-I' + meson.project_build_root() / 'src',
  ],
}

foreach folder : [
  'common', 'process', 'sched', 'syscalls', 'mappings', 'samples', 'waits', 'counters', 'app',
  'tracepoints', 'probes',
]
  subdir(folder)
endforeach

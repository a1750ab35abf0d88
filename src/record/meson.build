# Turns NAME.bpf.c into NAME.bpf.skel.h, which declares struct NAME_bpf:
#   library_sources += custom_target(input: 'NAME.bpf.c', kwargs: bpf_skeleton)
bpf_skeleton = {
  'output': '@BASENAME@.skel.h',
  'depfile': '@BASENAME@.d',
  'command': [
    find_program(meson.project_source_root() / 'scripts/compile-bpf'),
    clang,
    bpftool,
    host_machine.cpu_family(),
    '@INPUT@', '@OUTPUT@', '@DEPFILE@',
    '-I' + meson.project_source_root() / 'src',
    '-I' + meson.project_build_root() / 'src',
    get_option('werror') ? '-Werror' : '-Wno-error',
  ],
}

library_sources += files(
  'account.c', 'facts.c', 'kernel.c', 'launch.c', 'memory_plan.c', 'libbpf_log.c', 'merge.c', 'output.c',
  'recorder.c', 'rings.c', 'sections.c', 'session.c', 'setup.c', 'sources.c', 'targets.c',
)
library_sources += custom_target(input: 'namespace.bpf.c', kwargs: bpf_skeleton)

foreach folder : ['protocols', 'sources', 'flight', 'ptrace', 'spread']
  subdir(folder)
endforeach

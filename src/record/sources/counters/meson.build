library_sources += files(
  'catalog.c', 'choose.c', 'cores.c', 'counters.c', 'hooks.c', 'perf_names.c', 'pollers.c',
  'read_cpu.c', 'read_devices.c', 'read_file.c', 'read_frequency.c', 'read_hwmon.c',
  'read_memory.c', 'read_perf.c', 'read_process.c', 'scan.c', 'series.c',
)
library_sources += custom_target(input: 'counters.bpf.c', kwargs: bpf_skeleton)

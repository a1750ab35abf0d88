foreach folder : [
  'common', 'process', 'sched', 'syscalls', 'mappings', 'samples', 'waits', 'counters', 'app',
  'tracepoints', 'probes', 'requests', 'light',
]
  subdir(folder)
endforeach

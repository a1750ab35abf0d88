foreach program : ['syscalls.bpf.c', 'syscalls_direct.bpf.c']
  library_sources += custom_target(input: program, kwargs: bpf_skeleton)
endforeach

library_sources += files(
  'call_decode.c',
  'calls_files.c',
  'calls_io.c',
  'calls_memory.c',
  'calls_mounts.c',
  'calls_network.c',
  'calls_poll.c',
  'calls_process.c',
  'calls_signals.c',
  'calls_system.c',
  'calls_time.c',
  'decode.c',
  'earlier_calls.c',
  'layout.c',
  'plans.c',
  'selection.c',
  'shapes.c',
  'signals.c',
  'source.c',
  'table.c',
)

foreach program : ['syscalls.bpf.c', 'syscalls_direct.bpf.c']
  library_sources += custom_target(input: program, kwargs: bpf_skeleton)
endforeach

library_sources += files(
  'call_decode.c',
  'calls_control.c',
  'calls_files.c',
  'calls_io.c',
  'calls_memory.c',
  'calls_mounts.c',
  'calls_narrow.c',
  'calls_network.c',
  'calls_poll.c',
  'calls_process.c',
  'calls_signals.c',
  'calls_system.c',
  'calls_time.c',
  'calls_uring.c',
  'decode.c',
  'earlier_calls.c',
  'layout.c',
  'netlink.c',
  'netlink_diagnostics.c',
  'netlink_routes.c',
  'plans.c',
  'selection.c',
  'shapes.c',
  'signals.c',
  'socket_options.c',
  'source.c',
  'table.c',
  'uring.c',
)

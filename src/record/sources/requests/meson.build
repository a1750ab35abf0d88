foreach program : ['requests.bpf.c', 'requests_direct.bpf.c', 'light.bpf.c', 'light_direct.bpf.c']
  library_sources += custom_target(input: program, kwargs: bpf_skeleton)
endforeach

library_sources += files('connection.c', 'connections.c', 'events.c', 'exchanges.c', 'light.c', 'plain_text.c', 'shards.c', 'source.c', 'transfers.c')

if not get_option('c_args').contains('-fsanitize=fuzzer-no-link')
  subdir_done()
endif

fuzzers = []
foreach name : [
  'app_ring', 'cpython', 'ctf', 'filter', 'go', 'hotspot', 'perf_data', 'probe_code', 'probe_spec',
  'protocols', 'streamline', 'trace', 'trace_dat', 'unwind', 'v8',
]
  fuzzers += executable(
    'fuzz_' + name, 'fuzz_' + name + '.c', 'fuzz.c',
    dependencies: internal,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
alias_target('fuzzers', fuzzers)

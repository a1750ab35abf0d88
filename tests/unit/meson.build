cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

unit_tests = files(
  'test_analysis.c', 'test_app.c', 'test_base.c', 'test_counter_scaling.c', 'test_filter.c',
  'test_formats.c', 'test_replay.c', 'test_rings.c', 'test_space.c', 'test_store.c', 'test_store_damage.c',
  'test_descriptor.c', 'test_load.c', 'test_secrets.c',
  'test_symbols.c', 'test_syscall_table.c', 'test_why.c',
)
foreach folder : ['protocols', 'probes', 'bpf', 'ftrace']
  subdir(folder)
endforeach

foreach file : unit_tests
  name = fs.stem(file)
  test(name, executable(name, file, dependencies: [internal, cmocka]), timeout: 300)
endforeach

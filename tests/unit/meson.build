cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

foreach file : run_command('sh', '-c', 'ls test_*.c', check: true).stdout().split()
  name = fs.stem(file)
  test(name, executable(name, file, dependencies: [internal, cmocka]), timeout: 300)
endforeach

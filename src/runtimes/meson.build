library_sources += files('runtime.c', 'runtimes.c', 'table.c')
subdir('v8')
subdir('cpython')

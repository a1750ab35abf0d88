library_sources += files('runtime.c', 'runtimes.c', 'table.c')
subdir('hotspot')
subdir('v8')
subdir('cpython')

library_sources += files('input.c', 'weft_format.c')

foreach folder : ['native', 'trace_dat', 'perf_data', 'ctf']
  subdir(folder)
endforeach

library_sources += files('file.c', 'input.c', 'live.c', 'table.c', 'weft_format.c')

foreach folder : ['native', 'trace_dat', 'perf_data', 'ctf']
  subdir(folder)
endforeach

library_sources += files(
  'fiber.c', 'file.c', 'folder.c', 'hosts.c', 'input.c', 'live.c', 'merge.c', 'puller.c',
  'table.c', 'warnings.c', 'weft_format.c',
)

foreach folder : ['native', 'packed', 'trace_dat', 'perf_data', 'ctf']
  subdir(folder)
endforeach

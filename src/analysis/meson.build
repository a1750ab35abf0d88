library_sources += files('triggers.c')

foreach folder : ['flame', 'report', 'profile', 'why', 'diff']
  subdir(folder)
endforeach

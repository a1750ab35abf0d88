library_sources += files('triggers.c')

foreach folder : ['flame', 'report', 'profile', 'why']
  subdir(folder)
endforeach

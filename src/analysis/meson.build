library_sources += files('triggers.c')

foreach folder : ['flame', 'report', 'profile', 'why', 'sql', 'diff']
  subdir(folder)
endforeach

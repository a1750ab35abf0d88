foreach folder : ['events', 'flame', 'report', 'profile', 'why', 'diff', 'export', 'view', 'top']
  subdir(folder)
endforeach

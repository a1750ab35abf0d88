foreach folder : ['events', 'flame', 'report', 'profile', 'why', 'sql', 'diff', 'export', 'view', 'top']
  subdir(folder)
endforeach

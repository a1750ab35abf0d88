foreach folder : ['events', 'flame', 'report', 'profile', 'why', 'export', 'view', 'top']
  subdir(folder)
endforeach

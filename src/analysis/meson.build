foreach folder : ['flame', 'report', 'profile', 'why']
  subdir(folder)
endforeach

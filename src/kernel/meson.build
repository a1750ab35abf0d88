library_dependencies += dependency('libbpf', version: '>=1.1')

foreach folder : ['bpf', 'ftrace']
  subdir(folder)
endforeach

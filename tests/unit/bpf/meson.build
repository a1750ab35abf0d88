unit_tests += files('test_bpf.c', 'test_instructions.c', 'test_pruner.c')
